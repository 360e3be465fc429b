import { afterEach, expect, test, vi } from "vitest";
import { expectRpcError, startPair } from "../../testing/nodes.ts";

afterEach(() => {
  vi.unstubAllEnvs();
  vi.restoreAllMocks();
});

async function captureTrace(value: string) {
  vi.stubEnv("ICS_TRACE", value);
  const consoleError = vi.spyOn(console, "error").mockImplementation(() => {});
  const { probe } = await startPair({ GREET: (name) => `hi ${name}` });
  expect(await probe.GREET("\x1b\u202e", { timeoutMs: 9000 })).toBe("hi \x1b\u202e");
  await expectRpcError(probe.WORK(1));
  return consoleError.mock.calls.map(([, line]) =>
    line.replace(/^ics-rpc \d+ #\d+ | after \S+ ms|ics:\/\/[\d.:]+\d/g, ""),
  );
}

test("ICS_TRACE prints each call and its outcome on both sides, decoded and escaped", async () => {
  expect(await captureTrace("1")).toEqual([
    "PROBE_V1.GREET('\\x1B\\u202e') to ",
    "PROBE_V1.GREET('\\x1B\\u202e') from ",
    "PROBE_V1.GREET = 'hi \\x1B\\u202e'",
    "PROBE_V1.GREET = 'hi \\x1B\\u202e'",
    "PROBE_V1.WORK(1) to ",
    expect.stringMatching(/^PROBE_V1.WORK failed: .*PROC_UNAVAIL/),
  ]);
});

test.each(["", "0", "False"])("ICS_TRACE=%s prints nothing", async (value) => {
  expect(await captureTrace(value)).toEqual([]);
});
