import { expect, test } from "vitest";
import { startPair, waitForAbort } from "../../../testing/nodes.ts";
import { SIDE_V2, SIDE_V3 } from "../../../testing/probe.gen.ts";
import { runIcsctl, startIcsctl } from "../../testing/icsctl.ts";

test("arguments are read from the command line, or from standard input with a BOM and CRLF", async () => {
  const { address } = await startPair({ TOUCH: () => {} });
  const expected = { status: 0, stdout: "-1\n", stderr: "" };
  expect(await runIcsctl(["call", address, "ADD", "2", "-3"])).toEqual(expected);
  expect(await runIcsctl(["call", address, "ADD"], { input: "\ufeff2\r\n\r\n -3\r\n" })).toEqual(expected);
  expect(await runIcsctl(["call", address, "ADD", "-1E1", "9"])).toEqual(expected);
  expect((await runIcsctl(["call", address, "TOUCH"])).stdout).toBe("null\n");
});

test("an ambiguous procedure name requires a version, and the options reach the handler", async () => {
  const { server, address } = await startPair({});
  server.serve(SIDE_V2, { WORK: (n, { priority, auth }) => n + priority + (auth?.uid ?? 0) });
  server.serve(SIDE_V3, {});
  expect(await runIcsctl(["call", address, "WORK", "1"])).toEqual({
    status: 2,
    stdout: "",
    stderr:
      "icsctl: procedure name 'WORK' is ambiguous: use one of PROBE_V1.WORK, SIDE_V2.WORK, SIDE_V3.WORK\n",
  });
  const { stdout } = await runIcsctl([
    "call",
    address,
    "SIDE_V2.WORK",
    "100",
    "--priority",
    "2",
    "--uid",
    "30",
  ]);
  expect(stdout).toBe("132\n");
});

test("SIGINT cancels the handler, and the exit status is 130", async () => {
  const started = Promise.withResolvers<AbortSignal>();
  const { address } = await startPair({
    WORK: (_, { signal }) => {
      started.resolve(signal);
      return waitForAbort(signal).then(() => 0);
    },
  });
  const { child, exited } = startIcsctl(["call", address, "WORK", "1"]);
  const signal = await started.promise;
  child.kill("SIGINT");
  expect((await waitForAbort(signal)).code).toBe("CANCELLED");
  expect(await exited).toEqual([130, null]);
});

test("a peer's control characters are escaped, and the JSON parses to the original text", async () => {
  const text = "\x1b[2J\x7f\x9b\u202e\n\udcff%s";
  const secret = "0123456789abcdef";
  const { address } = await startPair({ GREET: () => text }, { secret });
  const { stdout } = await runIcsctl(["call", address, "GREET", '""'], { env: { ICS_SECRET: secret } });
  expect(stdout).toMatch(/^[ -~]+\n$/);
  expect(JSON.parse(stdout)).toBe(text);
});
