import { join } from "node:path";
import { expect, test } from "vitest";
import { createRange, expectRpcError, startNode } from "../../../testing/nodes.ts";
import { PROBE_V1 } from "../../../testing/probe.gen.ts";
import { createTempFile, runIcsctl, startIcsctl } from "../../testing/icsctl.ts";

const IDL = ["x", "svc"].flatMap((extension) => [
  "--idl",
  join(import.meta.dirname, `../../../testing/probe.${extension}`),
]);
const { program, version } = PROBE_V1;

function createRecording(...calls: object[]) {
  const lines = calls.map((call) => `${JSON.stringify({ program, version, status: "SUCCESS", ...call })}\n`);
  return createTempFile("calls.jsonl", lines.join(""));
}

async function startMock(listen: string, ...flags: string[]) {
  const mock = startIcsctl(["mock", ...IDL, "--listen", listen, ...flags]);
  const [node, address] = [await startNode(), await mock.nextLine()];
  return {
    client: node.client(PROBE_V1, address),
    createClient: (overrides) => node.client({ ...PROBE_V1, ...overrides }, address),
    stopAndGetLog: () => mock.child.kill("SIGTERM") && mock.stderr,
  };
}

test.each(["ics://", "tcp://", "udp://"])("a recording's replies are reproduced on %s", async (listen) => {
  const auth = { stamp: 0, machinename: "a", uid: 7, gid: 7, gids: [] };
  const recording = createRecording(
    ...[10, 10, 11, 10, 12].map((result) => ({ procedure: 4, args: [1], result, auth })),
    { procedure: 4, args: [2], status: "AUTH_ERROR", authStatus: 5 },
    { procedure: 4, args: [3], status: "NO_REPLY" },
    { procedure: 7, args: [1], result: 70 },
    { procedure: 10, argsHex: "0000000161ffffff", result: "padded" },
    { procedure: 4, version: 9, argsHex: "00000001", status: "PROG_MISMATCH", low: 3, high: 4 },
    { procedure: 4, program: 77, argsHex: "00000001", resultHex: "00000063" },
  );
  const { client, createClient, stopAndGetLog } = await startMock(listen, "--recording", recording);

  expect(await client.READ(1)).toBe(70);
  expect(await Array.fromAsync(createRange(7), () => client.WORK(1))).toEqual([10, 10, 11, 10, 12, 12, 12]);
  expect(await expectRpcError(client.WORK(2))).toMatchObject({ code: "AUTH_ERROR", authStatus: 5 });
  expect(await expectRpcError(client.WORK(3, { timeoutMs: 200 }))).toMatchObject({ code: "TIMEOUT" });
  expect(await client.GREET("a")).toBe("padded");
  expect(await expectRpcError(createClient({ version: 9 }).WORK(1))).toMatchObject({
    code: "PROG_MISMATCH",
    low: 3,
    high: 4,
  });
  expect(await createClient({ program: 77 }).WORK(1)).toBe(99);
  expect(await stopAndGetLog()).toBe("");
});

test("a call that the recording lacks is rejected, and logged at a bounded rate", async () => {
  const { client, createClient, stopAndGetLog } = await startMock(
    "tcp://",
    "--recording",
    createRecording({ procedure: 4, args: [1], result: 1 }),
  );
  const callTouchAs = (number: number) =>
    createClient({ procedures: { TOUCH: { ...PROBE_V1.procedures.TOUCH, number } } }).TOUCH();

  await callTouchAs(0);
  const calls = [
    client.ADD(2, 3),
    callTouchAs(1),
    callTouchAs(99),
    createClient({ version: 9 }).TOUCH(),
    createClient({ program: 77 }).TOUCH(),
  ];
  const errors = await Promise.all(calls.map(expectRpcError));
  await Promise.all(createRange(1000).map((index) => expectRpcError(client.READ(index))));

  expect(errors.map(({ code }) => code)).toEqual([
    "SYSTEM_ERR",
    "GARBAGE_ARGS",
    "PROC_UNAVAIL",
    "PROG_MISMATCH",
    "PROG_UNAVAIL",
  ]);
  const log = await stopAndGetLog();
  expect(log).toMatch(/PROBE_V1.ADD from \S+ is not in the recording \(SYSTEM_ERR\): args \[2,3\]/);
  expect(log.split("\n").length).toBeLessThan(200);
});

test("a generated result depends only on the seed, the procedure and the arguments", async () => {
  const names = createRange(20).map(String);
  const getResults = async (listen: string, seed: string, args: string[]) => {
    const { client } = await startMock(listen, "--seed", seed);
    return Array.fromAsync(args, (name) => client.GREET(name));
  };
  const results = await getResults("tcp://", "1", names);
  expect(new Set(results).size).toBeGreaterThan(10);
  expect(await getResults("ics://", "1", names.toReversed())).toEqual(results.toReversed());
  expect(await getResults("tcp://", "2", names)).not.toEqual(results);
});

test("a recording that is empty, invalid or too large is rejected before listening", async () => {
  const runMock = (path: string, env?) => runIcsctl(["mock", ...IDL, "--recording", path], { env });
  const createFailure = (message: RegExp) => ({
    status: 1,
    stdout: "",
    stderr: expect.stringMatching(message),
  });
  expect(await runMock(createRecording())).toMatchObject(createFailure(/contains no call/));
  expect(await runMock(createRecording({ procedure: 4, args: ["x"] }))).toMatchObject(
    createFailure(/calls.jsonl:1/),
  );
  const largeRecording = createRecording(
    ...createRange(60_000).map((index) => ({ procedure: 4, args: [index], result: 1 })),
  );
  const env = { NODE_OPTIONS: "--max-old-space-size=48 --max-semi-space-size=1" };
  expect(await runMock(largeRecording, env)).toMatchObject(
    createFailure(/calls.jsonl:\d+: the replies exceed \d+ bytes/),
  );
});
