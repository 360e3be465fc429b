import { ICS_MAGIC, ICS_VERSION, type identity, xdr_hello } from "../wire.gen.ts";

/** Encodes the handshake request, for tests that implement the client side of a channel. */
export function encodeHello(
  sender: identity,
  channel: number,
  session: Uint8Array | null,
  heartbeat_ms = 2000,
) {
  const protocol = { magic: ICS_MAGIC, vers: ICS_VERSION };
  return xdr_hello.encode({ protocol, channel, session, sender, max_message_bytes: 1024, heartbeat_ms });
}
