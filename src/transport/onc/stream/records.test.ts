import { expect, test } from "vitest";
import { createRange, expectRpcError, startPair } from "../../../testing/nodes.ts";
import {
  ADD,
  connectTcpClient,
  createCall,
  createSuccessReply,
  encodeRecord,
  encodeWords,
  LAST_FRAGMENT,
  startTcpServer,
  TCP,
  WORK,
} from "../testing/wire.ts";

test("a call in two fragments, split inside its header and sent byte by byte, runs once", async () => {
  const seen: number[] = [];
  const peer = await connectTcpClient((await startPair({ WORK: (n) => seen.push(n) }, TCP)).address);
  const words = createCall(7, WORK, [9]);
  for (const byte of encodeWords([12, ...words.slice(0, 3), LAST_FRAGMENT + 32, ...words.slice(3)])) {
    peer.socket.write(Uint8Array.of(byte));
    await new Promise(setImmediate);
  }
  peer.send(createCall(8, ADD, [1, 2]));
  expect([await peer.readWords(), await peer.readWords(), seen]).toEqual([
    createSuccessReply(7, 1),
    createSuccessReply(8, 3),
    [9],
  ]);
});

test.each([
  ["an empty record", [LAST_FRAGMENT]],
  ["a truncated header", [LAST_FRAGMENT + 16, 1, 0, 2, 5]],
  ["a reply", [LAST_FRAGMENT + 24, ...createSuccessReply(1)]],
  [
    "a credential of 404 bytes",
    [LAST_FRAGMENT + 444, ...createCall(1, 0, [], [0, 404, ...createRange(101)])],
  ],
  ["a declared length of 2 GiB", [0xffff_ffff]],
  [
    "fragments whose sum is 256 MiB over the limit",
    [1200, ...createRange(300), LAST_FRAGMENT + 1200 + 2 ** 28],
  ],
])("%s closes only its own connection", async (_name, words) => {
  const { address } = await startPair({}, { ...TCP, limits: { maxMessageBytes: 1000 } });
  const [good, bad] = [await connectTcpClient(address), await connectTcpClient(address)];
  bad.socket.resume().write(encodeWords(words));
  await bad.closed;
  good.send(createCall(1, ADD, [2, 3]));
  expect(await good.readWords()).toEqual(createSuccessReply(1, 5));
});

test.each([
  [[LAST_FRAGMENT + 8, 1, 1], /malformed/],
  [[0xffff_ffff], /exceeds the limit/],
])(
  "an invalid reply fails the calls of its connection, and the next call reconnects",
  async (words, reason) => {
    const { probe, accept } = await startTcpServer();
    const failure = expectRpcError(probe.ADD(1, 1));
    (await accept()).socket.write(encodeWords(words));
    expect(await failure).toMatchObject({ code: "NODE_DOWN", reason: expect.stringMatching(reason) });
    const sum = probe.ADD(1, 1);
    const peer = await accept();
    peer.send(createSuccessReply((await peer.readWords())[0], 2));
    expect(await sum).toBe(2);
  },
);

test("a reply whose last fragment never arrives is reported in the timeout error", async () => {
  const { probe, accept } = await startTcpServer();
  const first = probe.ADD(1, 1);
  const peer = await accept();
  const [xid] = await peer.readWords();
  peer.socket.write(
    Buffer.concat([
      encodeRecord(createSuccessReply(xid, 2)),
      encodeWords([28, ...createSuccessReply(xid + 1, 2)]),
    ]),
  );
  await first;
  expect((await expectRpcError(probe.ADD(1, 1, { timeoutMs: 20 }))).message).toMatch(
    /partial record of 28 bytes/,
  );
});
