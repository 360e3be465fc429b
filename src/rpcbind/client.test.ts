import { once } from "node:events";
import { type AddressInfo, createServer, type Socket } from "node:net";
import { expect, onTestFinished, test } from "vitest";
import { listPrograms } from "../index.ts";
import { startNode } from "../testing/nodes.ts";
import { PROBE_V1 } from "../testing/probe.gen.ts";
import { createSuccessReply, encodeRecord, getPort, TCP } from "../transport/onc/testing/wire.ts";

type Responder = (xid: number, socket: Socket) => unknown;

const createErrorResponder =
  (status: number): Responder =>
  (xid, socket) =>
    socket.write(encodeRecord([xid, 1, 0, 0, 0, status]));

/** A version 2 portmapper. Without `respondToNewerVersion`, it reads every version as 2. */
async function startPortmapper(respondToNewerVersion?: Responder) {
  let mappings: number[][] = [];
  function runProcedure(procedure: number, mapping: number[]) {
    const createMatcher = (fieldCount: number) => (each: number[]) =>
      each.slice(0, fieldCount).every((field, index) => field === mapping[index]);
    if (procedure === 3) return [mappings.find(createMatcher(3))?.[3] ?? 0];
    if (procedure === 4) return [...mappings.flatMap((each) => [1, ...each]), 0];
    mappings = procedure === 1 ? [...mappings, mapping] : mappings.filter((each) => !createMatcher(2)(each));
    return [1];
  }
  const server = createServer((socket) => {
    socket
      .on("error", () => {})
      .on("data", (bytes: Buffer) => {
        const words = Array.from({ length: bytes.length / 4 - 1 }, (_, index) =>
          bytes.readUInt32BE(4 + 4 * index),
        );
        if (words[4] !== 2 && respondToNewerVersion) respondToNewerVersion(words[0], socket);
        else
          socket.write(
            encodeRecord(createSuccessReply(words[0], ...runProcedure(words[5], words.slice(10, 14)))),
          );
      });
  });
  onTestFinished(() => void server.close());
  await once(server.listen(0, "127.0.0.1"), "listening");
  return { rpcbindPort: (server.address() as AddressInfo).port, getMappings: () => mappings };
}

test.each<[string, Responder | undefined]>([
  ["reads every version as 2", undefined],
  ["repliesPROC_UNAVAIL", createErrorResponder(3)],
  ["repliesGARBAGE_ARGS", createErrorResponder(4)],
  ["repliesSYSTEM_ERR", createErrorResponder(5)],
  ["closes the connection", (_xid, socket) => socket.end()],
  ["resets the connection", (_xid, socket) => socket.resetAndDestroy()],
])("registering, lookup and listing use version 2 of a portmapper that %s", async (_name, respond) => {
  const { rpcbindPort, getMappings } = await startPortmapper(respond);
  const server = await startNode({ ...TCP, rpcbindPort });
  server.serve(PROBE_V1, { ADD: (a, b) => a + b });
  await server.register();
  const port = getPort(server.addresses[0]);
  expect(getMappings()).toEqual([[PROBE_V1.program, 1, 6, port]]);
  expect(await (await startNode({ rpcbindPort })).client(PROBE_V1, "tcp://127.0.0.1").ADD(2, 3)).toBe(5);
  expect(await listPrograms(`127.0.0.1:${rpcbindPort}`)).toMatchObject([
    { address: `tcp://0.0.0.0:${port}` },
  ]);
  await server.close();
  expect(getMappings()).toEqual([]);
});

test("version 2 is used where newer versions get no reply", async () => {
  const { rpcbindPort } = await startPortmapper(() => {});
  expect(await listPrograms(`127.0.0.1:${rpcbindPort}`)).toEqual([]);
});
