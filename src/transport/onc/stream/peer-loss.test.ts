import { once } from "node:events";
import { duplexPair, PassThrough } from "node:stream";
import { expect, test } from "vitest";
import { createRange, expectRpcError, startPair, waitForEvent } from "../../../testing/nodes.ts";
import { PROBE_V1 } from "../../../testing/probe.gen.ts";
import { createCall, createSuccessReply, encodeRecord, startTcpServer, TCP } from "../testing/wire.ts";

test("a late reply is dropped, the next one is accepted, and the connection stays open", async () => {
  const { probe, accept } = await startTcpServer();
  const first = probe.WORK(0);
  const peer = await accept();
  peer.send(createSuccessReply((await peer.readWords())[0], 0));
  await first;
  expect((await expectRpcError(probe.WORK(1, { timeoutMs: 20 }))).code).toBe("TIMEOUT");
  const second = probe.WORK(2);
  peer.send(
    createSuccessReply((await peer.readWords())[0], 1),
    createSuccessReply((await peer.readWords())[0], 2),
  );
  expect(await second).toBe(2);
});

test("when a peer reads three calls and closes, only the idempotent one is sent again", async () => {
  const { probe, accept } = await startTcpServer();
  const failures = Promise.all([expectRpcError(probe.WORK(1)), expectRpcError(probe.WORK(2))]);
  const read = probe.READ(3);
  const peer = await accept();
  for (const _ of createRange(3)) await peer.readWords();
  peer.socket.end();
  expect(await failures).toMatchObject(createRange(2).map(() => ({ code: "NODE_DOWN", mayHaveRun: true })));
  const next = await accept();
  const again = await next.readWords();
  expect(again).toEqual(createCall(again[0], 7, [3]));
  next.send(createSuccessReply(again[0], 4));
  expect(await read).toBe(4);
});

test("a call from the server does not confirm a one-way message", async () => {
  const { app, probe, accept } = await startTcpServer();
  const lost = waitForEvent(app, "lost");
  await probe.NOTE.message(1);
  const peer = await accept();
  peer.socket.end(encodeRecord(createCall((await peer.readWords())[0] + 1, 0)));
  expect((await lost).messages).toBe(1);
});

test("an error on a destroyed stream is ignored", async () => {
  const { server, app, probe } = await startPair({}, TCP);
  const [served, called] = [new PassThrough(), duplexPair()[0]];
  server.accept(served);
  const failure = expectRpcError(app.client(PROBE_V1, called).ADD(1, 1));
  for (const stream of [served, called]) await once(stream.destroy(), "close");
  expect((await failure).code).toBe("NODE_DOWN");
  for (const stream of [served, called]) stream.emit("error", new Error("late"));
  expect(await probe.ADD(1, 2)).toBe(3);
});
