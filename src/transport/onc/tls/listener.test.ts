import { buffer } from "node:stream/consumers";
import { connect } from "node:tls";
import { expect, test, vi } from "vitest";
import { describeWith } from "../../../../interop-tests/testing/peers.ts";
import { startPair, waitForEvent } from "../../../testing/nodes.ts";
import {
  ADD,
  connectTcpClient,
  createCall,
  createSuccessReply,
  encodeRecord,
  getPort,
  TCP,
} from "../testing/wire.ts";
import { createCredentials } from "./testing/credentials.ts";
import {
  AUTH_TLS,
  connectTlsClient,
  createAuthError,
  createProbe,
  createStartTlsReply,
  OPENSSL,
  TLS_LOOPBACK,
} from "./testing/peers.ts";

const [AUTH_BADCRED, AUTH_REJECTEDCRED, AUTH_BADVERF, AUTH_TOOWEAK] = [1, 2, 3, 5];

async function expectReplies(peer, exchanges: number[][][]) {
  for (const [call, reply] of exchanges) {
    peer.send(call);
    expect(await peer.readWords()).toEqual(reply);
  }
}

test("a tcp:// listener rejects the probe and AUTH_TLS on other procedures, and keeps the connection", async () => {
  const { server, address } = await startPair({}, TCP);
  server.on("fault", () => {});
  await expectReplies(await connectTcpClient(address), [
    [createProbe(1), createAuthError(1, AUTH_REJECTEDCRED)],
    [createCall(2, ADD, [2, 3], AUTH_TLS), createAuthError(2, AUTH_BADCRED)],
    [createCall(3, ADD, [2, 3]), createSuccessReply(3, 5)],
  ]);
});

describeWith(OPENSSL, "a tls:// listener", () => {
  const { ca, cert, key } = createCredentials();

  async function startServer(limits = {}) {
    const handleAdd = vi.fn((a, b) => a + b);
    const pair = await startPair({ ADD: handleAdd }, { listen: [TLS_LOOPBACK], tls: { cert, key }, limits });
    return { ...pair, handleAdd, fault: waitForEvent(pair.server, "fault") };
  }

  test("serves only procedure 0 and a valid probe in plain text", async () => {
    const { address, handleAdd, fault } = await startServer();
    await expectReplies(await connectTcpClient(address), [
      [createCall(1, 0), createSuccessReply(1)],
      [createCall(2, 0).with(3, 77), [2, 1, 0, 0, 0, 1]],
      [createCall(3, 0).with(4, 9), [3, 1, 0, 0, 0, 2, 1, 1]],
      [createCall(4, ADD, [2, 3]), createAuthError(4, AUTH_TOOWEAK)],
      [createCall(5, ADD, Array(2000).fill(1)), createAuthError(5, AUTH_TOOWEAK)],
      [createCall(6, ADD, [2, 3], AUTH_TLS), createAuthError(6, AUTH_BADCRED)],
      [createCall(7, 0, [], [7, 4, 0]), createAuthError(7, AUTH_BADCRED)],
      [createProbe(8).with(8, 1), createAuthError(8, AUTH_BADVERF)],
      [createProbe(9), createStartTlsReply(9)],
    ]);
    expect(handleAdd).not.toHaveBeenCalled();
    expect((await fault).error).toContain("AUTH_TOOWEAK");
  });

  test.each([
    [["sunrpc"], "sunrpc"],
    [undefined, false],
  ])("accepts a client with ALPN %s, and rejects a probe inside TLS", async (ALPNProtocols, alpnProtocol) => {
    const peer = await connectTlsClient((await startServer()).address, { ca, ALPNProtocols });
    expect(peer.socket.alpnProtocol).toBe(alpnProtocol);
    await expectReplies(peer, [
      [createProbe(2), createAuthError(2, AUTH_BADCRED)],
      [createCall(3, ADD, [2, 3]), createSuccessReply(3, 5)],
    ]);
  });

  test("rejects TLS 1.2", async () => {
    const { address, fault } = await startServer();
    await expect(connectTlsClient(address, { ca, maxVersion: "TLSv1.2" })).rejects.toThrow(
      /protocol version/,
    );
    expect((await fault).error).toContain("unsupported protocol");
  });

  test("rejects an ALPN list without sunrpc", async () => {
    const { address } = await startServer();
    await expect(connectTlsClient(address, { ca, ALPNProtocols: ["h2"] })).rejects.toThrow(
      /no application protocol/,
    );
  });

  test("reports a handshake without a probe", async () => {
    const { address, fault } = await startServer();
    connect({ host: "127.0.0.1", port: getPort(address), ca }).on("error", () => {});
    expect((await fault).error).toContain("without the AUTH_TLS probe");
  });

  test.each([
    [
      "a call after the probe",
      [createProbe(1), createCall(2, ADD, [2, 3])].map(encodeRecord),
      /52 unexpected/,
    ],
    ["one byte after the probe", [encodeRecord(createProbe(1)), Buffer.of(0x80)], /1 unexpected/],
    ["too many empty fragments", [Buffer.alloc(16 * 1024 + 4)], /more than 16384 bytes/],
    ["a truncated header", [encodeRecord([1, 0])], /malformed/],
  ])("drops a connection with %s, and sends no reply", async (_name, chunks, message) => {
    const { address, handleAdd, fault } = await startServer();
    const peer = await connectTcpClient(address);
    peer.socket.write(Buffer.concat(chunks));
    expect(await buffer(peer.socket)).toHaveLength(0);
    expect((await fault).error).toMatch(message);
    expect(handleAdd).not.toHaveBeenCalled();
  });

  test("does not run a plaintext call that follows its STARTTLS reply", async () => {
    const { address, handleAdd, fault } = await startServer();
    const peer = await connectTcpClient(address);
    await expectReplies(peer, [[createProbe(1), createStartTlsReply(1)]]);
    peer.send(createCall(2, ADD, [2, 3]));
    peer.socket.resume();
    await peer.closed;
    expect((await fault).error).toContain("the TLS handshake failed");
    expect(handleAdd).not.toHaveBeenCalled();
  });

  test.each([
    ["probe", [], /no AUTH_TLS probe within 5 intervals of limits.heartbeatMs = 40/],
    ["handshake", [createProbe(1)], /handshake timeout/],
  ])("drops a connection that sends no %s in time", async (_name, calls, message) => {
    const { address, fault } = await startServer({ heartbeatMs: 40 });
    const peer = await connectTcpClient(address);
    peer.send(...calls);
    peer.socket.resume();
    await peer.closed;
    expect((await fault).error).toMatch(message);
  });

  test("closes the connections that have not finished the upgrade at close()", async () => {
    const { server, address } = await startServer({ heartbeatMs: 600_000 });
    const peers = [await connectTcpClient(address), await connectTcpClient(address)];
    await expectReplies(peers[0], [[createCall(1, 0), createSuccessReply(1)]]);
    await expectReplies(peers[1], [[createProbe(1), createStartTlsReply(1)]]);
    await server.close();
    await Promise.all(peers.map(({ socket, closed }) => socket.resume() && closed));
  });
});
