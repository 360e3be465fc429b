import { connect } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import type { Context } from "../../index.ts";
import { startNode, startPair, waitUntil } from "../../testing/nodes.ts";
import { PROBE_V1 } from "../../testing/probe.gen.ts";
import { startChild } from "../../testing/processes.ts";
import { Connection } from "../stream/connection.ts";
import { getRecordBytes } from "./frames.ts";
import { toWireIdentity } from "./identity.ts";
import { encodeHello } from "./testing/hello.ts";
import { control_kind, xdr_control, xdr_welcome } from "./wire.gen.ts";

function connectSocket(address: string) {
  const socket = connect(Number(new URL(address).port), "127.0.0.1").on("error", () => {});
  onTestFinished(() => void socket.destroy());
  return { socket, closed: new Promise((resolve) => socket.on("close", () => resolve("closed"))) };
}

/** Opens one channel on a raw socket, and returns the handshake response. */
async function performHandshake(
  address: string,
  channel: number,
  session: Uint8Array | null,
  heartbeatMs?: number,
) {
  const records: Uint8Array[] = [];
  const { writer } = new Connection(connectSocket(address).socket, 1024, {
    onRecord: (record) => records.push(getRecordBytes(record)),
    onEnd: () => {},
  });
  const sender = toWireIdentity((await startNode({ id: 1 })).ics);
  writer.writeRecord(encodeHello(sender, channel, session, heartbeatMs));
  await waitUntil(() => records.length > 0);
  return { writer, records, welcome: xdr_welcome.decode(records[0]) };
}

test.for([{}, { secret: "a secret of enough bytes" }])(
  "a peer that never finishes its handshake is dropped: %j",
  async (security) => {
    const { address } = await startPair({}, { ...security, limits: { heartbeatMs: 20 } });
    expect(await connectSocket(address).closed).toBe("closed");
  },
);

test("a first record that is larger than the handshake limit is rejected before its body is read", async () => {
  const { address, probe } = await startPair({});
  const { socket, closed } = connectSocket(address);
  socket.write(Buffer.from("80001000", "hex"));
  expect([await closed, await probe.ADD(2, 3)]).toEqual(["closed", 5]);
});

test("limits.heartbeatMs is at most ten minutes", async () => {
  const { address } = await startPair({}, { limits: { heartbeatMs: 600_000 } });
  expect((await performHandshake(address, 0, null, 600_000)).welcome.accepted).toBe(true);
  expect((await performHandshake(address, 0, null, 600_001)).welcome).toEqual({
    accepted: false,
    reason: "limits.heartbeatMs = 600001 exceeds the maximum of 600000",
  });
  await expect(startNode({ limits: { heartbeatMs: 600_001 } })).rejects.toThrow("from 1 to 600000");
});

test("a peer can neither join another client's session nor cancel its call, even with the same node id", async () => {
  const [started, result] = [Promise.withResolvers<Context>(), Promise.withResolvers<number>()];
  const WORK = (_n: number, context: Context) => {
    started.resolve(context);
    return result.promise;
  };
  const { app, address, probe } = await startPair({ WORK }, {}, { id: 1 });
  const call = probe.WORK(0);
  const { signal } = await started.promise;
  const remote = app.ics.client.remotes.findRemote(address, PROBE_V1);
  const [[xid]] = remote.sentCalls.entries();
  expect((await performHandshake(address, 6, new Uint8Array(16))).welcome.accepted).toBe(false);
  const { writer, records, welcome } = await performHandshake(address, 0, null);
  await performHandshake(address, 7, welcome.accepted ? welcome.offer.session : expect.unreachable());
  writer.writeRecord(xdr_control.encode({ kind: control_kind.CANCEL, call: { channel: 7, xid } }));
  writer.writeRecord(xdr_control.encode({ kind: control_kind.PING }));
  await waitUntil(() => records.length > 1);
  expect(signal.aborted).toBe(false);
  result.resolve(5);
  expect(await call).toBe(5);
});

test("a peer that reads no replies has no more of its calls started", { timeout: 60_000 }, async () => {
  let started = 0;
  const blob = new Uint8Array(2 ** 20);
  const ECHO = () => {
    started++;
    return blob;
  };
  const { server, address, probe } = await startPair({ ECHO });
  const { child, readJsonLine: next } = startChild("fetcher", address);
  await waitUntil(() => server.ics.server.dispatcher.queuedCallCount > 0);
  await sleep(200);
  expect(await probe.ADD(2, 3)).toBe(5);
  expect(started).toBeLessThan(64);
  child.kill("SIGCONT");
  expect(await next()).toBe(200 * 2 ** 20);
});
