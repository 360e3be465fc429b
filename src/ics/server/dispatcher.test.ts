import { expect, test } from "vitest";
import { createRange, startPair, waitUntil } from "../../testing/nodes.ts";

test("a backlog of handlers that never yield does not starve a priority call", async () => {
  const totalCount = 2000;
  let handledCount = 0;
  let priorityCall: Promise<number> | undefined;
  const { probe } = await startPair({
    NOTE: (n) => {
      if (n === 0) priorityCall = probe.WORK(0, { priority: 1 });
      for (const end = performance.now() + 0.2; performance.now() < end;);
      handledCount++;
    },
    WORK: () => handledCount,
  });
  await probe.WORK(0, { priority: 1 });
  await Promise.all(createRange(totalCount).map((n) => probe.NOTE.message(n)));
  await waitUntil(() => handledCount === totalCount);
  expect(await priorityCall).toBeLessThan(totalCount / 2);
});
