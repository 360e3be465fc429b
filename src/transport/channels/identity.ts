import type { X509Certificate } from "node:crypto";
import type { Peer, TransportContext } from "../../ics/common/transport.ts";
import { loadTls } from "../../util/builtins.ts";
import { parseHostPort } from "../address.ts";
import type { identity } from "./wire.gen.ts";

export function toWireIdentity(context: TransportContext): identity {
  return { id: context.id ?? null, incarnation: Uint8Array.fromHex(context.incarnation) };
}

export function toPeer({ id, incarnation }: identity, address: string, certificate?: X509Certificate): Peer {
  return Object.freeze({
    id: id ?? undefined,
    incarnation: incarnation.toHex(),
    address,
    ...(certificate && { certificate }),
  });
}

/**
 * The result of checking a peer's node number against its certificate. `unchecked`: the peer has no number or no
 * certificate, or this node is not in a cluster. `unknown`: this node has no host for that number.
 */
export type ClaimStatus = "unchecked" | "unknown" | "valid" | "invalid";

/** Applies the check that `tls.connect` makes when this node connects to node `id`. */
export function checkClaim(context: TransportContext, { id, certificate }: Peer): ClaimStatus {
  if (id === undefined || !certificate || !context.isInCluster) return "unchecked";
  const address = context.findMember(id)?.address;
  if (!address || /^(unix|memory):/i.test(address)) return "unknown";
  const error = loadTls().checkServerIdentity(parseHostPort(address).host, certificate.toLegacyObject());
  return error ? "invalid" : "valid";
}

export function describeInvalidClaim(context: TransportContext, { id }: Peer): string {
  const { address } = context.findMember(id as number) as { address: string };
  return `the client claims to be node ${id}, but its certificate is not valid for that node's address, ${address}`;
}

/** Returns the peer that handlers see, which has no `id` unless its claim is valid or unchecked. */
export function removeUnprovenId(context: TransportContext, claimedPeer: Peer): Peer {
  const status = checkClaim(context, claimedPeer);
  return status === "valid" || status === "unchecked"
    ? claimedPeer
    : Object.freeze({ ...claimedPeer, id: undefined });
}

/** True if a later view may make the claim valid: the peer can learn that it has joined before this node does. */
export function isClaimAheadOfView(context: TransportContext, claimedPeer: Peer): boolean {
  const status = checkClaim(context, claimedPeer);
  return (
    (status === "unknown" || status === "invalid") &&
    context.hasDynamicMembership &&
    context.findMember(claimedPeer.id as number)?.incarnation !== claimedPeer.incarnation
  );
}

/**
 * True if `candidate` may join or replace the session of `owner`. The certificates need not be identical, since a
 * channel opens on first use, and the client may have renewed its certificate since the session began.
 */
export function isSameClient(context: TransportContext, owner: Peer, candidate: Peer): boolean {
  if (!owner.certificate) return true;
  if (!candidate.certificate || candidate.id !== owner.id) return false;
  if (checkClaim(context, owner) === "valid") return checkClaim(context, candidate) === "valid";
  return (
    candidate.certificate.subject === owner.certificate.subject &&
    candidate.certificate.subjectAltName === owner.certificate.subjectAltName
  );
}
