import { join } from "node:path";
import { expect, test } from "vitest";
import { startNode, waitUntil } from "../../../testing/nodes.ts";
import { PROBE_V1 } from "../../../testing/probe.gen.ts";
import { runIcsctl, startIcsctl } from "../../testing/icsctl.ts";

const IDL = ["x", "svc"].flatMap((extension) => [
  "--idl",
  join(import.meta.dirname, `../../../testing/probe.${extension}`),
]);

async function startServer(address: string, handlers) {
  const node = await startNode({ listen: [address] });
  node.on("fault", () => {});
  node.serve(PROBE_V1, handlers);
  return node.addresses[0];
}

async function runBench(...args: string[]) {
  const { status, stdout } = await runIcsctl(["bench", ...args, "--duration", "0.3", "--json"]);
  return { status, ...JSON.parse(stdout) };
}

test.each([
  ["ics://", []],
  ["tcp://", IDL],
  ["udp://", IDL],
])("bench counts the successes and errors of a server on %s", async (listen, idl) => {
  let [callCount, errorCount] = [0, 0];
  const address = await startServer(listen, {
    ADD(a, b) {
      if (++callCount % 3 > 0 && a === 2 && b === -3) return a + b;
      errorCount++;
      throw new Error("planned failure");
    },
  });
  expect(await runBench(address, "ADD", "2", "-3", ...idl)).toMatchObject({
    status: 0,
    succeeded: callCount - errorCount,
    errors: { SYSTEM_ERR: { count: errorCount } },
  });
});

test.each(["ics://", "tcp://"])("each one-way message that bench counts arrives over %s", async (listen) => {
  let messageCount = 0;
  const address = await startServer(listen, { NOTE: () => messageCount++ });
  const { status, succeeded, failed } = await runBench(address, "NOTE", "1", ...IDL);
  await waitUntil(() => messageCount >= succeeded);
  expect({ status, succeeded, failed }).toEqual({ status: 0, succeeded: messageCount, failed: 0 });
});

test("the exit status is 1 if no call succeeds", async () => {
  const report = await runBench(await startServer("ics://", {}), "TOUCH", "--rate", "100");
  expect(report).toMatchObject({ status: 1, succeeded: 0, errors: { PROC_UNAVAIL: { count: 30 } } });
});

test("SIGINT prints the measurements without waiting for outstanding calls", async () => {
  let callCount = 0;
  const stall = Promise.withResolvers();
  const address = await startServer("tcp://", { TOUCH: () => ++callCount > 5 && stall.promise });
  const { child, nextLine, exited } = startIcsctl([
    "bench",
    address,
    "TOUCH",
    ...IDL,
    "--concurrency",
    "2",
    "--duration",
    "600",
    "--json",
  ]);
  await waitUntil(() => callCount === 7);
  child.kill("SIGINT");
  expect(JSON.parse(await nextLine())).toMatchObject({ succeeded: 5, failed: 0, unfinished: 2 });
  expect(await exited).toEqual([0, null]);
  stall.resolve(undefined);
});

test.each(["--rate=0", "--duration=x", "--concurrency=65537"])("%s is a usage error", async (flag) => {
  const { status, stderr } = await runIcsctl(["bench", await startServer("ics://", {}), "TOUCH", flag]);
  expect([status, stderr]).toEqual([2, expect.stringContaining(flag.split("=")[0])]);
});
