import { expect, test } from "vitest";
import { createRange, ICS_LOOPBACK, startNode } from "../../testing/nodes.ts";
import { PROBE_V1 } from "../../testing/probe.gen.ts";

test("all links share one listener, which is removed with the last", async () => {
  const listenerCount = process.listenerCount("exit");
  const server = await startNode({ listen: createRange(3).map(() => ICS_LOOPBACK) });
  server.serve(PROBE_V1, { ADD: (a, b) => a + b });
  const app = await startNode();
  await Promise.all(server.addresses.map((address) => app.client(PROBE_V1, address).ADD(1, 1)));
  expect(process.listenerCount("exit")).toBe(listenerCount + 1);
  await app.close();
  expect(process.listenerCount("exit")).toBe(listenerCount);
});
