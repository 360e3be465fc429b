import { setImmediate as nextTurn } from "node:timers/promises";
import { expect, test } from "vitest";
import { createMemoryAddress, startPair } from "../../testing/nodes.ts";
import { PROBE_V1 } from "../../testing/probe.gen.ts";

const CALLS = {
  "an error reply": ({ probe }) => probe.READ(1),
  "a timeout": ({ probe }) => probe.WORK(1, { timeoutMs: 5 }),
  "a call that fails before it is sent": ({ probe }) => probe.WORK(1, { signal: AbortSignal.abort() }),
  "a message": ({ app }) => app.client(PROBE_V1, createMemoryAddress()).NOTE(1),
  "a group": ({ app, address }) => app.client(PROBE_V1, [address]).READ(1),
  "Promise.all": ({ probe }) => Promise.all([probe.ADD(1, 2), probe.READ(1)]),
  "a ticket": ({ probe }) => probe.READ.send(1).wait(),
  "a ticket that has already failed": async ({ probe }) => {
    const ticket = probe.WORK.send(1, { signal: AbortSignal.abort() });
    await nextTurn();
    return await ticket.wait();
  },
  "a broadcast": async ({ app, address }) => {
    throw (await app.broadcast(PROBE_V1, [address]).READ(1))[0].error;
  },
};

test.for(
  Object.keys(CALLS).flatMap((name) => [0, 1].map((interceptorCount) => ({ name, interceptorCount }))),
)(
  "the stack of $name shows the awaiting function ($interceptorCount interceptors)",
  async ({ name, interceptorCount }) => {
    const interceptors = Array(interceptorCount).fill((_call, next) => next());
    const pair = await startPair(
      {
        WORK: (_n, { signal }) =>
          new Promise((resolve) => signal.addEventListener("abort", () => resolve(0))),
      },
      {},
      { interceptors },
    );
    async function loadInvoice() {
      await CALLS[name](pair);
    }
    const error = await loadInvoice().catch((thrown) => thrown);
    expect(error.stack).toContain(`RpcError: ${error.message}\n`);
    expect(error.stack).toMatch(/at (async )?loadInvoice .*caller-stack\.test\.ts/);
  },
);

test("a failed ticket is not an unhandled rejection, whether or not wait was called", async () => {
  const { probe } = await startPair({});
  const [, early, late] = [1, 2, 3].map((n) => probe.READ.send(n));
  const earlyResult = early.wait();
  await probe.ADD(1, 2);
  await nextTurn();
  const lateResult = late.wait();
  // The test runner fails on a rejection that is unhandled at the end of an event-loop iteration.
  await nextTurn();
  expect(early.wait()).toBe(earlyResult);
  expect(late.wait()).toBe(lateResult);
  await expect(lateResult).rejects.toMatchObject({ code: "PROC_UNAVAIL" });
});
