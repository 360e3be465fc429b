import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { createRange, ICS_LOOPBACK, startNode, startPair, waitUntil } from "../testing/nodes.ts";
import { PROBE_V1 } from "../testing/probe.gen.ts";
import { startChild } from "../testing/processes.ts";

const LONG_TIMEOUT = { timeout: 60_000 };
const LONG_DRAIN = { limits: { drainMs: 30_000 } };

test(
  "a server that closes during a handler sends the reply and exits, with an idle client connected",
  LONG_TIMEOUT,
  async () => {
    const server = startChild("server", ICS_LOOPBACK);
    const address = await server.readJsonLine();
    await (await startNode()).client(PROBE_V1, address).ADD(1, 1);
    expect(await (await startNode()).client(PROBE_V1, address).COMMIT(7)).toBe(7);
    expect(await server.exitCode).toBe(0);
  },
);

test("a pending call keeps its process alive, and an idle client does not", LONG_TIMEOUT, async () => {
  const { address } = await startPair({ WORK: () => sleep(300, 42) });
  const caller = startChild("caller", address);
  expect([await caller.readJsonLine(), await caller.exitCode]).toEqual([42, 0]);
});

test("unsent messages keep their process alive", LONG_TIMEOUT, async () => {
  const received: number[] = [];
  const { server, address } = await startPair({ NOTE: (n) => received.push(n) });
  server.throttle(7);
  const messenger = startChild("messenger", address);
  await messenger.readJsonLine();
  expect(await Promise.race([messenger.exitCode, sleep(300, "alive")])).toBe("alive");
  server.resume(7);
  expect(await messenger.exitCode).toBe(0);
  await server.close();
  expect(received).toEqual(createRange(20_000));
});

test.for([1, 2])(
  "when %i of two nodes close during nested calls between them, each call chain completes or never starts",
  LONG_TIMEOUT,
  async (closingNodeCount) => {
    const nodes = await Promise.all(
      createRange(2).map(() => startNode({ listen: [ICS_LOOPBACK], ...LONG_DRAIN })),
    );
    let started = 0;
    const clients = nodes.map((node, index) => {
      const other = node.client(PROBE_V1, nodes[1 - index].addresses[0]);
      node.serve(PROBE_V1, {
        async BOUNCE(depth) {
          if (depth === 3) started++;
          await nextTurn();
          return depth === 0 ? [] : other.BOUNCE(depth - 1);
        },
      });
      return other;
    });
    const chains = Promise.allSettled(createRange(6100).map((n) => clients[n < 100 ? 0 : 1].BOUNCE(3)));
    await waitUntil(() => started > 0);
    await Promise.all(nodes.slice(0, closingNodeCount).map((node) => node.close()));
    const errors = (await chains).flatMap((chain) => (chain.status === "rejected" ? [chain.reason] : []));
    expect(errors.filter(({ mayHaveRun }) => mayHaveRun)).toEqual([]);
    expect(started + errors.length).toBe(6100);
  },
);
