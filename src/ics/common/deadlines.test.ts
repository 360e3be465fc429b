import * as fc from "fast-check";
import { expect, test } from "vitest";
import { getMonotonicMs } from "../../util/clock.ts";
import { Deadlines } from "./deadlines.ts";

test("entries expire in order and never early, and removed ones never do", async () => {
  const plans = fc.array(fc.record({ delayMs: fc.integer({ min: -5, max: 5 }), removed: fc.boolean() }), {
    size: "+1",
  });
  const property = fc.property(plans, async (plan) => {
    const [deadlines, start] = [new Deadlines(), getMonotonicMs()];
    const expired: number[] = [];
    const entries = plan.map(({ delayMs }) => ({
      deadline: start + delayMs,
      heapIndex: -1,
      expire: () => void expired.push(getMonotonicMs() < start + delayMs ? Number.NaN : delayMs),
    }));
    for (const entry of entries) deadlines.add(entry);
    for (const [index, entry] of entries.entries()) if (plan[index].removed) deadlines.remove(entry);
    await new Promise<void>((expire) => deadlines.add({ deadline: start + 6, heapIndex: -1, expire }));
    const remaining = plan.filter(({ removed }) => !removed).map(({ delayMs }) => delayMs);
    expect(expired).toEqual(remaining.sort((a, b) => a - b));
  });
  await fc.assert(property, { seed: 1, numRuns: 30 });
});

test("an infinite deadline does not delay a finite one", async () => {
  const deadlines = new Deadlines();
  const infinite = { deadline: Infinity, heapIndex: -1, expire: () => expect.unreachable() };
  deadlines.add(infinite);
  await new Promise<void>((expire) =>
    deadlines.add({ deadline: getMonotonicMs() + 5, heapIndex: -1, expire }),
  );
  expect(infinite.heapIndex).toBe(0);
  deadlines.remove(infinite);
  deadlines.close();
});

test("entries can be removed from both the heap and the unsorted list", async () => {
  const [deadlines, start] = [new Deadlines(), getMonotonicMs()];
  const expired: number[] = [];
  const createEntry = (delayMs: number) => ({
    deadline: start + delayMs,
    heapIndex: -1,
    expire: () => void expired.push(delayMs),
  });
  const [older, newer] = [[9, 3, 7, 5].map(createEntry), [8, 2, 6, 4].map(createEntry)];
  const onFirstExpiry = () => {
    for (const entry of newer) deadlines.add(entry);
    for (const entry of [older[1], newer[0], older[0], newer[3]]) deadlines.remove(entry);
  };
  for (const entry of [...older, { deadline: start, heapIndex: -1, expire: onFirstExpiry }])
    deadlines.add(entry);
  await new Promise<void>((expire) => deadlines.add({ deadline: start + 10, heapIndex: -1, expire }));
  expect(expired).toEqual([2, 5, 6, 7]);
});
