import { expect, test } from "vitest";
import { createRange, startPair } from "../../testing/nodes.ts";
import { PROBE_V1 } from "../../testing/probe.gen.ts";
import {
  connectTcpClient,
  createCall,
  createSuccessReply,
  startTcpServer,
  TCP,
  WORK,
} from "./testing/wire.ts";

const BOX = [0, 3, 0x626f_7800, 1000, 100, 0];

test("AUTH_SYS is encoded as RFC 5531 specifies, for a client or for one call", async () => {
  const { app, address, accept } = await startTcpServer();
  const auth = { stamp: 0, machinename: "box", uid: 1000, gid: 100, gids: [] };
  const probe = app.client(PROBE_V1, address, { auth });
  probe.TOUCH.send();
  probe.TOUCH.send({ auth: { ...auth, uid: 5 } });
  const peer = await accept();
  expect((await peer.readWords()).slice(6)).toEqual([1, 24, ...BOX, 0, 0]);
  expect((await peer.readWords()).slice(6)).toEqual([1, 24, 0, 3, 0x626f_7800, 5, 100, 0, 0, 0]);
});

test.each([
  ["no body", 0, []],
  ["a body that ends before its gid", 12, [0, 0, 1000]],
  ["a body that ends inside its name", 12, [0, 8, 0x626f_7878]],
  ["a group count with no groups", 24, [...BOX.slice(0, 5), 2]],
  ["a last field that extends into the padding", 21, BOX],
])("AUTH_SYS with %s is AUTH_BADCRED", async (_name, byteCount, body) => {
  const peer = await connectTcpClient((await startPair({ WORK: () => 1 }, TCP)).address);
  peer.send(createCall(1, WORK, [0], [1, byteCount, ...body]));
  expect(await peer.readWords()).toEqual([1, 1, 1, 1, 1]);
});

test.each([25, 28])("AUTH_SYS of 24 bytes in a body of %i is accepted, as by libtirpc", async (byteCount) => {
  const peer = await connectTcpClient(
    (await startPair({ WORK: (_n, { auth }) => auth?.uid ?? 1 }, TCP)).address,
  );
  peer.send(createCall(1, WORK, [0], [1, byteCount, ...BOX, 0]));
  expect(await peer.readWords()).toEqual(createSuccessReply(1, 1000));
});

test.each([
  ["AUTH_SHORT", 2, [], 2],
  ["AUTH_DH", 3, [], 7],
  ["RPCSEC_GSS", 6, [1, 1, 0, 1, 0], 2],
  ["an unknown flavour", 99, [], 2],
  ["a truncated AUTH_SYS", 1, BOX.slice(0, 5), 1],
  ["AUTH_SYS with 17 groups", 1, [0, 0, 1, 1, 17, ...createRange(17)], 1],
  ["AUTH_SYS with a name of 256 bytes", 1, [0, 256, ...createRange(64), 1, 1, 0], 1],
])(
  "%s is rejected as by libtirpc without GSS, and does not affect later calls",
  async (_name, flavour, body, status) => {
    const peer = await connectTcpClient(
      (await startPair({ WORK: (_n, { auth }) => auth?.uid ?? 1 }, TCP)).address,
    );
    peer.send(
      createCall(1, WORK, [0], [flavour, 4 * body.length, ...body]),
      createCall(2, WORK, [0], [1, 24, ...BOX]),
      createCall(3, WORK, [0]),
    );
    expect([await peer.readWords(), await peer.readWords(), await peer.readWords()]).toEqual([
      [1, 1, 1, 1, status],
      createSuccessReply(2, 1000),
      createSuccessReply(3, 1),
    ]);
  },
);
