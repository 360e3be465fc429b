/** Mock peers of RFC 9289 on raw sockets, which share no code with the transport. */
import { once } from "node:events";
import { type ConnectionOptions, connect, TLSSocket, type TLSSocketOptions } from "node:tls";
import { PROBE_V1 } from "../../../../testing/probe.gen.ts";
import { connectTcpClient, createCall, createStreamPeer, startTcpServer } from "../../testing/wire.ts";

export { OPENSSL } from "../../../../testing/authority.ts";
export const TLS_LOOPBACK = "tls://127.0.0.1:0";
export const AUTH_TLS = [7, 0];

export const createProbe = (xid: number) => createCall(xid, 0, [], AUTH_TLS);
export const createAuthError = (xid: number, authStatus: number) => [xid, 1, 1, 1, authStatus];

export function createStartTlsReply(xid: number, acceptStatus = 0) {
  return [xid, 1, 0, 0, 8, 0x5354_4152, 0x5454_4c53, acceptStatus];
}

/** Sends the probe, and completes the handshake as a client. */
export async function connectTlsClient(address: string, options: ConnectionOptions) {
  const plain = await connectTcpClient(address);
  plain.send(createProbe(1));
  await plain.readWords();
  const socket = connect({ socket: plain.socket, host: "127.0.0.1", ...options });
  await once(socket, "secureConnect");
  return { ...createStreamPeer(socket), socket };
}

/** Starts a mock server, and creates a real `tls://` client for it. */
export async function startMockServer(appOptions = {}, host = "127.0.0.1") {
  const { app, address, accept } = await startTcpServer(appOptions);
  async function acceptTls(options: TLSSocketOptions, acceptStatus = 0) {
    const plain = await accept();
    const probeCall = await plain.readWords();
    plain.send(createStartTlsReply(probeCall[0], acceptStatus));
    const socket = new TLSSocket(plain.socket, { ...options, isServer: true });
    return { ...createStreamPeer(socket), socket, probeCall };
  }
  const probe = app.client(PROBE_V1, address.replace("tcp://127.0.0.1", `tls://${host}`));
  return { app, probe, accept, acceptTls };
}
