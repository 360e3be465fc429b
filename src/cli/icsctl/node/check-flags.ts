// Usage errors that involve several options, or an address. Each check throws a `UsageError`.

import { isIP } from "node:net";
import type { NodeOptions } from "../../../create-node.ts";
import type { Node } from "../../../node.ts";
import { isLoopback, parseHostPort } from "../../../transport/address.ts";
import { runWithUsageErrors, UsageError } from "../../common/run-program.ts";
import type { ClusterFlags, SecurityFlags } from "./options.ts";

const isIcsAddress = (address: string): boolean => /^ics:/i.test(address);

export function checkClusterFlags(flags: ClusterFlags): void {
  if (flags.etcd && flags.clustertab) throw new UsageError("pass only one of --etcd and --clustertab");
  const dependent = Object.keys(flags).find((name) => /^(etcd.+|cluster|advertise)$/.test(name));
  if (dependent && !flags.etcd) {
    throw new UsageError(`--${dependent.replace(/[A-Z]/g, "-$&").toLowerCase()} requires --etcd`);
  }
  if (flags.etcdPasswordFile && !flags.etcdUser)
    throw new UsageError("--etcd-password-file requires --etcd-user");
  if (!flags.etcdCert !== !flags.etcdKey) throw new UsageError("pass both --etcd-cert and --etcd-key");
}

/** Throws a `TypeError` for a malformed `ics://` address, as `createNode` does. */
export function checkListenOptions({ id, listen, etcd, secret, tls, insecure }: NodeOptions): void {
  const addresses = listen?.filter(isIcsAddress) ?? [];
  const hosts = addresses.map((address) => parseHostPort(address).host);
  if (addresses.length > 0 && !secret && tls && !(tls.ca && tls.cert))
    throw new UsageError(
      `${addresses[0]} requires --secret-file, or all of --tls-ca, --tls-cert and --tls-key`,
    );
  const publicIndex = hosts.findIndex((host) => isIP(host) && !isLoopback(host));
  if (publicIndex >= 0 && !secret && !tls && !insecure) {
    throw new UsageError(
      `${addresses[publicIndex]} is not on loopback: pass --secret-file, the --tls options or --insecure`,
    );
  }
  if (!etcd || id === undefined || etcd.advertise) return;
  if (hosts.length === 0) throw new UsageError("--id with --etcd requires an ics:// address in --listen");
  if (hosts[0] === "0.0.0.0" || hosts[0] === "::") {
    throw new UsageError(`other members cannot dial the wildcard address ${addresses[0]}: pass --advertise`);
  }
}

/**
 * Catches `tcp://` in place of `tls://`, which would send plain text. All three flags get only a warning, since a
 * script may pass its cluster's certificates to every command.
 */
export function checkTlsFlagsUsed(
  { tlsCa, tlsCert, etcd, clustertab }: SecurityFlags & ClusterFlags,
  addresses: readonly string[],
): void {
  if (!(tlsCa || tlsCert) || etcd || clustertab) return;
  if (!addresses.every((address) => /^(tcp|udp|unix|fd):/i.test(address))) return;
  const message = "the --tls options do not protect tcp://, udp://, unix:// or fd://: use a tls:// address";
  if (!(tlsCa && tlsCert)) throw new UsageError(message);
  console.error(`icsctl: warning: ${message}`);
}

export function checkAddress(node: Node, address: string): Promise<void> {
  return runWithUsageErrors(() => node.ics.checkTarget(address));
}

/** For commands that call a node's inspection service, which is served only over ICS. */
export async function checkNodeAddress(node: Node, address: string): Promise<void> {
  await checkAddress(node, address);
  if (!isIcsAddress(address))
    throw new UsageError(`invalid address ${address}: expected a node's ics:// address`);
}
