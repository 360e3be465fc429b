import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { ICS_LOOPBACK, startNode } from "../testing/nodes.ts";
import { PROBE_V1, SIDE_V2 } from "../testing/probe.gen.ts";
import { startChild } from "../testing/processes.ts";

test("a million messages reach a slow receiver in order and in constant memory, without blocking other channels", async () => {
  const receiver = startChild("slowReceiver", ICS_LOOPBACK);
  const address = await receiver.readJsonLine();
  const sender = startChild("flooder", address);
  const app = await startNode();
  const [probe, side] = [app.client(PROBE_V1, address), app.client(SIDE_V2, address)];
  let interleavedCallCount = 0;
  for (let count = 0; count < 1_000_000; await sleep(10)) {
    count = await probe.ADD(0, 0, { priority: 1 });
    expect(await side.WORK(count)).toBe(count);
    if (count > 0 && count < 1_000_000) interleavedCallCount++;
  }
  const [received, sent] = [await receiver.readJsonLine(), await sender.readJsonLine()];
  expect(received).toMatchObject({ count: 1_000_000, misplaced: 0 });
  expect(interleavedCallCount).toBeGreaterThan(0);
  for (const { memory } of [received, sent]) {
    expect(Math.max(...memory) - Math.min(...memory)).toBeLessThan(8 * 2 ** 20);
  }
  expect(await sender.exitCode).toBe(0);
}, 120_000);
