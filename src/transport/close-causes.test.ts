import { expect, test } from "vitest";
import { expectRpcError, ICS_LOOPBACK, startNode, startPair } from "../testing/nodes.ts";
import { PROBE_V1 } from "../testing/probe.gen.ts";

test.each([
  [ICS_LOOPBACK, 1],
  [ICS_LOOPBACK, 2],
  ["tcp://127.0.0.1:0", 1],
])("a listener on %s at maxConnections = %i is named as a possible cause", async (listen, maxConnections) => {
  const { address, probe } = await startPair({}, { listen: [listen], limits: { maxConnections } });
  // An ICS session needs three connections, and an ONC RPC client one.
  if (listen !== ICS_LOOPBACK) await probe.ADD(1, 1);
  const client = (await startNode()).client(PROBE_V1, address);
  const { code, message } = await expectRpcError(client.WORK(1, { timeoutMs: 3000 }));
  expect([code, message]).toEqual([
    "NODE_DOWN",
    expect.stringMatching(/file descriptors.*limits\.maxConnections/),
  ]);
});

test("a disconnection after a stall of the local event loop reports the stall", async () => {
  const started = Promise.withResolvers();
  const createPendingPromise = () => new Promise(() => started.resolve());
  const { server, probe } = await startPair(
    { WORK: createPendingPromise },
    {},
    { limits: { heartbeatMs: 50 } },
  );
  const failure = expectRpcError(probe.WORK(1));
  await started.promise;
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 300);
  // The server shares this event loop, so simulate its heartbeat timeout.
  server.ics.disconnectPeers(() => true);
  expect((await failure).message).toMatch(/this process's event loop was blocked.*limits\.heartbeatMs = 50/);
});
