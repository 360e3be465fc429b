import { execFileSync } from "node:child_process";
import { closeSync, constants, openSync, readFileSync } from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { ICS_NODE } from "../../../inspection/inspection.gen.ts";
import { expectRpcError, startNode } from "../../../testing/nodes.ts";
import { PROBE_V1, SIDE_V2 } from "../../../testing/probe.gen.ts";
import { createTempFile } from "../../testing/icsctl.ts";
import { installTaps } from "./install-taps.ts";
import { loadProcedureTable } from "./procedure-table.ts";
import { createRecorder } from "./recorder.ts";
import { RecordingFile } from "./recording-file.ts";

const createOutputPath = () => `${createTempFile("calls", "")}.jsonl`;
const readJsonLines = (path: string) =>
  readFileSync(path, "utf8")
    .trimEnd()
    .split("\n")
    .map((line) => JSON.parse(line));

test.each([
  ["ics", "TOO_LARGE"],
  ["tcp", "SYSTEM_ERR"],
  ["udp", "SYSTEM_ERR"],
])("every call over %s is recorded in call order, with its outcome", async (scheme, oversizedStatus) => {
  const server = await startNode({
    listen: [`${scheme}://127.0.0.1:0`],
    limits: { maxMessageBytes: 30_000 },
  });
  const [address] = server.addresses;
  server.on("fault", () => {});
  const work = Promise.withResolvers<number>();
  server.serve(PROBE_V1, {
    WORK: () => work.promise,
    ECHO: (blob) => (blob.length > 0 ? blob.fill(2) : new Uint8Array(40_000)),
    NOTE() {},
  });
  const recordPath = createOutputPath();
  const taps = await installTaps(server, { recordPath });
  const node = await startNode();
  const client = node.client(PROBE_V1, address);
  const slowCall = client.WORK(1, { auth: { uid: 7, gid: 8 } });
  await client.NOTE.message(2);
  await client.ECHO(new Uint8Array(20_000).fill(1));
  await expectRpcError(client.ECHO(new Uint8Array()));
  await expectRpcError(node.client({ ...PROBE_V1, version: 9 }, address).TOUCH());
  await expectRpcError(node.client(SIDE_V2, address).WORK(3));
  await node
    .client(ICS_NODE, address)
    .STAT()
    .catch(() => {});
  work.resolve(9);
  await slowCall;
  await server.close();
  await taps.close(true);
  const lines = readJsonLines(recordPath);
  expect(lines).toMatchObject([
    { procedure: 4, argsHex: "00000001", resultHex: "00000009", auth: { uid: 7, gid: 8 }, server: address },
    { procedure: 5, argsHex: "00000002", status: "NO_REPLY" },
    { argsHex: `00004e20${"01".repeat(20_000)}`, resultHex: `00004e20${"02".repeat(20_000)}` },
    { procedure: 2, status: oversizedStatus },
    { version: 9, status: "PROG_MISMATCH", low: 1, high: 1 },
    { argsHex: "00000003", status: "PROG_UNAVAIL" },
  ]);
  expect(lines[0].client).toMatch(`${scheme}://127.0.0.1:`);
  // The UDP client chooses random xids. The server's own call ids count from 1.
  if (scheme === "udp") expect(lines.map(({ xid }) => xid)).not.toContain(1);
  else expect(lines[2].xid).toBe((lines[0].xid + 2) >>> 0);
  expect(Math.abs(Date.parse(lines[0].time) - Date.now())).toBeLessThan(60_000);
});

test("the arguments of unanswered calls are bounded, and flush writes those calls as NO_REPLY", async () => {
  const server = await startNode({ listen: ["tcp://127.0.0.1:0"] });
  const work = Promise.withResolvers<number>();
  server.serve(PROBE_V1, { WORK: () => work.promise, ADD: (a, b) => a + b });
  const path = createOutputPath();
  const problems: string[] = [];
  const file = await RecordingFile.open(path, (message) => problems.push(message));
  const recorder = createRecorder(file, await loadProcedureTable(undefined), 8);
  server.ics.server.callTap = recorder.tap;
  const client = (await startNode()).client(PROBE_V1, server.addresses[0]);
  const slowCall = client.WORK(1);
  expect(await client.ADD(2, 3)).toBe(5);
  recorder.flush();
  expect(await file.close()).toBe(1);
  work.resolve(0);
  await slowCall;
  expect(readJsonLines(path)).toMatchObject([{ procedure: 4, status: "NO_REPLY" }]);
  expect(problems[0]).toContain("the arguments of unanswered calls exceed 8 bytes");
});

test("a pipe that is not read causes counted drops, and does not block close", async () => {
  const path = createOutputPath();
  execFileSync("mkfifo", [path]);
  const readerFd = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
  onTestFinished(() => closeSync(readerFd));
  const problems: string[] = [];
  const limits = { maxUnwrittenBytes: 2 ** 20, closeTimeoutMs: 20 };
  const file = await RecordingFile.open(path, (message) => problems.push(message), limits);
  let formattedCount = 0;
  for (let i = 0; i < 10_000; i++) file.appendLine(() => String(formattedCount++).padEnd(1023));
  expect(formattedCount).toBeLessThan(1400);
  expect(await file.close()).toBe(10_000);
  expect(problems).toEqual([
    expect.stringContaining("the output is too slow: 1048576 bytes are unwritten"),
    expect.stringContaining("timed out after 20 ms"),
    expect.stringContaining("10000 of 10000 calls were dropped"),
  ]);
});
