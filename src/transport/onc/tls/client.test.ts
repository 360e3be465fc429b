import { buffer } from "node:stream/consumers";
import { expect, test } from "vitest";
import { describeWith } from "../../../../interop-tests/testing/peers.ts";
import { expectRpcError, waitForEvent } from "../../../testing/nodes.ts";
import { ADD, createCall, createSuccessReply, encodeRecord, NOTE } from "../testing/wire.ts";
import { createCredentials } from "./testing/credentials.ts";
import {
  createAuthError,
  createProbe,
  createStartTlsReply,
  OPENSSL,
  startMockServer,
} from "./testing/peers.ts";

const NOT_RUN = { code: "NODE_DOWN", mayHaveRun: false };

/** Reads calls until one is not to procedure 0, and answers those before it. */
async function readUserCall(peer) {
  for (;;) {
    const call = await peer.readWords();
    if (call[5] !== 0) return call;
    peer.send(createSuccessReply(call[0]));
  }
}

describeWith(OPENSSL, "a tls:// client", () => {
  const { ca, cert, key } = createCredentials();
  const startServer = (host?: string) => startMockServer({ tls: { ca } }, host);

  test.each([
    ["127.0.0.1", false, ["sunrpc"], "sunrpc", 0],
    ["localhost", "localhost", undefined, false, 1],
  ])(
    "to %s sends the SNI %s, and accepts a server with ALPN %s (%s) and accept_stat %d",
    async (host, servername, ALPNProtocols, alpnProtocol, acceptStatus) => {
      const { probe, acceptTls } = await startServer(host);
      const result = probe.ADD(2, 3);
      const peer = await acceptTls({ cert, key, ALPNProtocols }, acceptStatus);
      expect(peer.probeCall).toEqual(createProbe(peer.probeCall[0]));
      peer.send(createSuccessReply((await readUserCall(peer))[0], 5));
      expect(await result).toBe(5);
      expect(peer.socket).toMatchObject({ servername, alpnProtocol });
      expect(peer.socket.getProtocol()).toBe("TLSv1.3");
    },
  );

  test.each([
    ["AUTH_ERROR", (xid) => [createAuthError(xid, 2)], /does not support RPC over TLS.*auth_stat 2/],
    ["no STARTTLS verifier", (xid) => [createSuccessReply(xid)], /does not support RPC over TLS.*SUCCESS/],
    ["another xid", (xid) => [createStartTlsReply(xid + 1)], /has xid \d+, expected/],
    [
      "a plaintext reply after STARTTLS",
      (xid) => [createStartTlsReply(xid), createSuccessReply(xid + 1)],
      /28 unexpected plaintext bytes/,
    ],
  ])("sends nothing more after %s", async (_name, createReplies, message) => {
    const { probe, accept } = await startServer();
    const failure = expectRpcError(probe.ADD(2, 3));
    const peer = await accept();
    peer.send(...createReplies((await peer.readWords())[0]));
    expect(await failure).toMatchObject({ ...NOT_RUN, reason: expect.stringMatching(message) });
    expect(await buffer(peer.socket)).toHaveLength(0);
  });

  test("does not take a plaintext reply during the handshake as an answer", async () => {
    const { probe, accept } = await startServer();
    const failure = expectRpcError(probe.ADD(2, 3));
    const peer = await accept();
    const [xid] = await peer.readWords();
    peer.send(createStartTlsReply(xid));
    await new Promise((resolve) => peer.socket.once("data", resolve));
    peer.send(createSuccessReply(xid + 1), createSuccessReply(xid + 2, 5));
    expect(await failure).toMatchObject({
      ...NOT_RUN,
      reason: expect.stringMatching(/^the TLS handshake failed/),
    });
  });

  test("rejects TLS 1.2", async () => {
    const { probe, acceptTls } = await startServer();
    const failure = expectRpcError(probe.ADD(2, 3));
    await acceptTls({ cert, key, maxVersion: "TLSv1.2" });
    expect(await failure).toMatchObject({ ...NOT_RUN, reason: expect.stringMatching(/protocol version/) });
  });

  test("names the unanswered step in a timeout, and disconnects at close()", async () => {
    const { app, probe, accept } = await startServer();
    const failure = expectRpcError(probe.ADD(2, 3, { timeoutMs: 1000 }));
    const peer = await accept();
    expect(await failure).toMatchObject({ code: "TIMEOUT", mayHaveRun: false });
    expect((await failure).message).toContain("has not answered the AUTH_TLS probe");
    peer.socket.resume();
    await app.close();
    await peer.closed;
  });

  test("resends procedure 0 to a server that loses it as nfs-ganesha does, and sends each user's call once", async () => {
    const { probe, acceptTls } = await startServer();
    const result = probe.ADD(2, 3);
    const peer = await acceptTls({ cert, key });
    const lostCall = await peer.readWords();
    expect(lostCall).toEqual(createCall(lostCall[0], 0));
    peer.send(createStartTlsReply(peer.probeCall[0]));
    expect(await peer.readWords()).toEqual(lostCall);
    peer.send(createSuccessReply(lostCall[0]));
    const call = await readUserCall(peer);
    expect(call).toEqual(createCall(call[0], ADD, [2, 3]));
    peer.send(createSuccessReply(lostCall[0]), createSuccessReply(call[0], 5));
    expect(await result).toBe(5);
    await probe.NOTE.message(1);
    expect((await peer.readWords())[5]).toBe(NOTE);
  });

  test("reconnects to a server that does not answer the ClientHello, as nfs-ganesha sometimes does not", async () => {
    const { probe, accept, acceptTls } = await startServer();
    const result = probe.ADD(2, 3);
    const stalledPeer = await accept();
    stalledPeer.send(createStartTlsReply((await stalledPeer.readWords())[0]));
    stalledPeer.socket.resume();
    const peer = await acceptTls({ cert, key });
    peer.send(createSuccessReply((await readUserCall(peer))[0], 5));
    expect(await result).toBe(5);
    await stalledPeer.closed;
  });

  test("does not take a late reply to procedure 0 as the receipt of a one-way message", async () => {
    const { app, probe, acceptTls } = await startServer();
    const lost = waitForEvent(app, "lost");
    probe.NOTE.message(1);
    const peer = await acceptTls({ cert, key });
    const [xid] = await peer.readWords();
    peer.send(createSuccessReply(xid));
    await readUserCall(peer);
    peer.send(createSuccessReply(xid), createStartTlsReply(peer.probeCall[0]));
    peer.socket.end();
    expect((await lost).messages).toBe(1);
  });

  test("keeps a partial record that follows the reply to procedure 0", async () => {
    const { probe, acceptTls } = await startServer();
    const result = probe.ADD(2, 3);
    const peer = await acceptTls({ cert, key });
    const replies = Buffer.concat(
      Array(2).fill(encodeRecord(createSuccessReply((await peer.readWords())[0]))),
    );
    peer.socket.write(replies.subarray(0, -10));
    let call = await peer.readWords();
    while (call[5] === 0) call = await peer.readWords();
    peer.socket.write(replies.subarray(-10));
    peer.send(createSuccessReply(call[0], 5));
    expect(await result).toBe(5);
  });
});
