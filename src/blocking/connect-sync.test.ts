import { expect, test } from "vitest";
import { startPair } from "../testing/nodes.ts";
import { runScript } from "./testing/run-script.ts";

test("calls return their results with no await, and the script exits by itself", async () => {
  const secret = "0123456789abcdef";
  const { address } = await startPair(
    { WORK: (_n, { priority, auth }) => priority + (auth?.uid ?? 0) },
    { secret },
  );
  const output = await runScript(
    address,
    `const probe = connectSync(PROBE_V1, address, { secret: "${secret}", priority: 2 });
     const large = Buffer.alloc(3_000_001, "abc");
     printJson(probe.ADD(2, 3), large.equals(probe.ECHO(large)), probe.WORK(0), probe.WORK(0, { auth: { uid: 40 } }));`,
  );
  expect(output).toEqual([5, true, 2, 42]);
});

test("a blocking call throws the same errors as an asynchronous call", async () => {
  const { address } = await startPair({ WORK: () => new Promise(() => {}) });
  const output = await runScript(
    address,
    `const probe = connectSync(PROBE_V1, address);
     probe.ADD(0, 0);
     printJson(
       catchError(() => probe.WORK(1, { timeoutMs: 20 })),
       catchError(() => probe.READ(1)),
       catchError(() => probe.ADD(1, 0.5)),
       catchError(() => connectSync(PROBE_V1, "nowhere")),
       catchError(() => (probe.close(), probe.ADD(1, 1))),
     );`,
  );
  expect(output).toMatchObject([
    {
      name: "RpcError",
      message: `PROBE_V1.WORK to ${address}: no reply in 20 ms (TIMEOUT; it may have run)`,
    },
    { code: "PROC_UNAVAIL", mayHaveRun: false },
    { name: "XdrError" },
    { message: expect.stringContaining('invalid address "nowhere"') },
    { code: "CLOSED" },
  ]);
});
