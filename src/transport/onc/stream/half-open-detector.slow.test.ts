import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { expectRpcError } from "../../../testing/nodes.ts";
import { createSuccessReply, startTcpServer } from "../testing/wire.ts";

const HEARTBEAT_MS = 30;
/** Longer than the 13 intervals of a check. */
const CHECK_MS = 20 * HEARTBEAT_MS;

async function startMock() {
  const mock = await startTcpServer({ limits: { heartbeatMs: HEARTBEAT_MS } });
  const downReasons: string[] = [];
  mock.app.on("down", ({ reason }) => downReasons.push(reason));
  const firstCall = mock.probe.ADD(1, 1);
  const peer = await mock.accept();
  peer.send(createSuccessReply((await peer.readWords())[0], 2));
  await firstCall;
  async function causeTwoTimeouts() {
    for (let index = 0; index < 2; index++) {
      expect((await expectRpcError(mock.probe.ADD(1, 1, { timeoutMs: 20 }))).code).toBe("TIMEOUT");
      await peer.readWords();
    }
  }
  async function replyOnNewConnection(...result: number[]) {
    const next = await mock.accept();
    next.send(createSuccessReply((await next.readWords())[0], ...result));
  }
  return {
    ...mock,
    peer,
    downReasons,
    timeOutTwice: causeTwoTimeouts,
    answerNewConnection: replyOnNewConnection,
  };
}

test("a connection that delivers nothing is replaced when the server answers on a new one", async () => {
  const {
    app,
    probe,
    timeOutTwice: causeTwoTimeouts,
    answerNewConnection: replyOnNewConnection,
  } = await startMock();
  const down = new Promise((resolve) => app.on("down", resolve));
  await causeTwoTimeouts();
  await replyOnNewConnection();
  expect(await down).toMatchObject({ reason: expect.stringContaining("half-open") });
  expect(await Promise.all([probe.ADD(2, 3), replyOnNewConnection(5)])).toEqual([5, undefined]);
});

test("a slow server that answers procedure 0 keeps its connection", async () => {
  const {
    peer,
    downReasons,
    timeOutTwice: causeTwoTimeouts,
    answerNewConnection: replyOnNewConnection,
  } = await startMock();
  await causeTwoTimeouts();
  const nullCall = await peer.readWords();
  expect(nullCall[5]).toBe(0);
  peer.send(createSuccessReply(nullCall[0]));
  await Promise.race([replyOnNewConnection().then(() => sleep(CHECK_MS)), sleep(CHECK_MS)]);
  expect(downReasons).toEqual([]);
});

test("a server with one thread for each connection is not disconnected if it replies within the grace period", async () => {
  const {
    peer,
    downReasons,
    timeOutTwice: causeTwoTimeouts,
    answerNewConnection: replyOnNewConnection,
  } = await startMock();
  await causeTwoTimeouts();
  await replyOnNewConnection();
  await sleep(3 * HEARTBEAT_MS);
  peer.send(createSuccessReply((await peer.readWords())[0]));
  await sleep(CHECK_MS);
  expect(downReasons).toEqual([]);
});

test("a blocked single-threaded server keeps its connection", async () => {
  const { peer, accept, downReasons, timeOutTwice: causeTwoTimeouts } = await startMock();
  await causeTwoTimeouts();
  const second = await accept();
  await sleep(CHECK_MS);
  for (const each of [second, peer]) each.send(createSuccessReply((await each.readWords())[0]));
  await sleep(CHECK_MS);
  expect(downReasons).toEqual([]);
});

test.each(["answered", "cancelled"])("an older call keeps the connection until it is %s", async (outcome) => {
  const {
    probe,
    peer,
    downReasons,
    timeOutTwice: causeTwoTimeouts,
    answerNewConnection: replyOnNewConnection,
  } = await startMock();
  const controller = new AbortController();
  const longCall = probe.ADD(2, 3, { signal: controller.signal }).catch((error) => error.code);
  const [xid] = await peer.readWords();
  await causeTwoTimeouts();
  await replyOnNewConnection();
  await sleep(CHECK_MS);
  expect(downReasons).toEqual([]);
  if (outcome === "answered") peer.send(createSuccessReply(xid, 5));
  else controller.abort();
  expect(await longCall).toBe(outcome === "answered" ? 5 : "CANCELLED");
  await expect.poll(() => downReasons.length, { timeout: 10_000 }).toBe(outcome === "answered" ? 0 : 1);
});

test("a server with a backlog of messages keeps its connection", async () => {
  const {
    probe,
    downReasons,
    timeOutTwice: causeTwoTimeouts,
    answerNewConnection: replyOnNewConnection,
    peer,
  } = await startMock();
  await probe.TOUCH.message();
  await causeTwoTimeouts();
  await Promise.race([replyOnNewConnection().then(() => sleep(CHECK_MS)), sleep(CHECK_MS)]);
  expect(downReasons).toEqual([]);
  peer.socket.end();
});
