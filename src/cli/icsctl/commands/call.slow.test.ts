import { join } from "node:path";
import { expect, test } from "vitest";
import { startPair } from "../../../testing/nodes.ts";
import { runIcsctl } from "../../testing/icsctl.ts";

const PROBE = join(import.meta.dirname, "../../../testing/probe.x");

test.each([
  [["ADDD"], 2, "did you mean 'ADD'?"],
  [["ADD", "1"], 2, "takes 2 argument(s), not 1"],
  [["ADD", "1", "{"], 2, "argument 2 of PROBE_V1.ADD"],
  [["GREET", `"${"x".repeat(17)}"`], 2, "16"],
  [["READ", "1"], 1, "PROC_UNAVAIL"],
  [["COMMIT", "1", "--timeout", "200", "--idl", PROBE], 1, "200 ms"],
])("%j fails with status %i and one line", async (args, status, message) => {
  const { address } = await startPair({ COMMIT: () => new Promise(() => {}) });
  const outcome = await runIcsctl(["call", address, ...args]);
  expect(outcome).toEqual({ status, stdout: "", stderr: expect.stringContaining(message) });
  expect(outcome.stderr).toMatch(/^icsctl: .*\n$/);
});

test("a one-way message is delivered before the command exits, and fails if authentication fails", async () => {
  const received: number[] = [];
  const { server, address } = await startPair({
    STORE: (blob) => received.push(blob.length),
    WORK: (n) => received.push(n),
  });
  const expected = { status: 0, stdout: "", stderr: "" };
  expect(await runIcsctl(["call", address, "STORE"], { input: `"${"ab".repeat(3_000_000)}"` })).toEqual(
    expected,
  );
  expect(await runIcsctl(["call", address, "WORK", "5", "--oneway"])).toEqual(expected);
  await server.close();
  expect(received).toEqual([3_000_000, 5]);
  const { address: securedAddress, server: securedServer } = await startPair(
    {},
    { secret: "0123456789abcdef" },
  );
  expect((await runIcsctl(["call", securedAddress, "NOTE", "1", "--oneway", "--idl", PROBE])).status).toBe(1);
  expect(securedServer.stats().server.messagesReceived).toBe(0);
});
