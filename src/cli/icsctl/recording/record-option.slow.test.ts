import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync, statSync, symlinkSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { expect, onTestFinished, test, vi } from "vitest";
import { startNode, waitUntil } from "../../../testing/nodes.ts";
import { createLineReader } from "../../../testing/output.ts";
import { PROBE_V1 } from "../../../testing/probe.gen.ts";
import { createTempFile, ICSCTL, runIcsctl, startIcsctl } from "../../testing/icsctl.ts";

const IDL = ["x", "svc"].flatMap((suffix) => [
  "--idl",
  join(import.meta.dirname, `../../../testing/probe.${suffix}`),
]);
const createOutputPath = () => `${createTempFile("calls", "")}.jsonl`;

async function createArgs(command: string) {
  const flags = [...IDL, "--listen", "tcp://127.0.0.1:0"];
  if (command === "serve") {
    const source = "export const PROBE_V1 = { ADD: (a, b) => a + b, ECHO: (blob) => blob, NOTE() {} };";
    return [command, createTempFile("handlers.mjs", source), ...flags];
  }
  const server = await startNode({ listen: ["ics://127.0.0.1:0"] });
  server.serve(PROBE_V1, { ADD: (a, b) => a + b, ECHO: (blob) => blob, NOTE() {} });
  return [command, "--to", server.addresses[0], ...flags];
}

test.each(["serve", "gateway"])(
  "%s records to a private file, traces, and flushes at SIGTERM",
  async (command) => {
    const path = createOutputPath();
    const { child, nextLine, exited, stderr } = startIcsctl(
      [...(await createArgs(command)), "--record", path],
      { env: { ICS_TRACE: "1" } },
    );
    const client = (await startNode()).client(PROBE_V1, await nextLine());
    await client.NOTE.message(1);
    await client.ADD(2, 3);
    child.kill();
    expect((await exited)[0]).toBe(0);
    expect(statSync(path).mode & 0o777).toBe(0o600);
    expect(
      readFileSync(path, "utf8")
        .trimEnd()
        .split("\n")
        .map((line) => JSON.parse(line)),
    ).toMatchObject([
      { name: "PROBE_V1.NOTE", args: [1], status: "NO_REPLY" },
      { name: "PROBE_V1.ADD", args: [2, 3], status: "SUCCESS", result: 5 },
    ]);
    expect((await stderr).split("\n").filter((line) => line.includes("ADD"))).toEqual([
      expect.stringMatching(/#2 PROBE_V1.ADD\(2, 3\) from tcp:/),
      expect.stringMatching(/#2 PROBE_V1.ADD after [\d.]+ ms = 5$/),
    ]);
  },
);

test("a second signal flushes the calls that wait behind a hung handler", async () => {
  const path = createOutputPath();
  const source =
    "export const PROBE_V1 = { ADD: (a, b) => a + b, ECHO: () => new Promise(() => {}), NOTE() {} };";
  const args = ["serve", createTempFile("handlers.mjs", source), ...IDL, "--listen", "tcp://127.0.0.1:0"];
  const { child, nextLine, exited } = startIcsctl([...args, "--record", path]);
  const address = await nextLine();
  const client = (await startNode()).client(PROBE_V1, address);
  client.ECHO(new Uint8Array(1)).catch(() => {});
  await client.ADD(2, 3);
  child.kill();
  // The listener closes when the drain begins.
  await vi.waitUntil(async () => {
    const socket = connect(Number(new URL(address).port), "127.0.0.1");
    const error = await once(socket, "connect").catch((cause) => cause);
    socket.destroy();
    return error.code === "ECONNREFUSED";
  }, 30_000);
  child.kill();
  expect((await exited)[1]).toBe("SIGTERM");
  const [first, second] = readFileSync(path, "utf8")
    .split("\n", 2)
    .map((line) => JSON.parse(line));
  expect([first.status, second.result]).toEqual(["NO_REPLY", 5]);
});

test("an existing file is not overwritten, also through a symbolic link", async () => {
  const path = createTempFile("calls.jsonl", "previous");
  symlinkSync(path, `${path}.link`);
  for (const target of [path, `${path}.link`]) {
    const { status, stderr } = await runIcsctl([...(await createArgs("gateway")), "--record", target]);
    expect([status, stderr]).toEqual([1, expect.stringContaining("it already exists")]);
  }
  expect(readFileSync(path, "utf8")).toBe("previous");
});

test("a server that fails to start leaves no file", async () => {
  const path = createOutputPath();
  const { status } = await runIcsctl(["serve", createTempFile("empty.mjs", ""), "--record", path]);
  expect([status, existsSync(path)]).toEqual([1, false]);
});

test("a full disk is reported, and calls are still served", async () => {
  const { child, nextLine, exited, stderr } = startIcsctl([
    ...(await createArgs("gateway")),
    "--record",
    "/dev/full",
  ]);
  const client = (await startNode()).client(PROBE_V1, await nextLine());
  const reported = once(child.stderr, "data");
  await client.ADD(1, 1);
  await reported;
  expect(await client.ADD(2, 3)).toBe(5);
  child.kill();
  expect((await exited)[0]).toBe(1);
  expect(await stderr).toMatch(
    /no space left on device; recording has stopped.*\n.*2 of 2 calls were dropped\n$/,
  );
});

test("after a partial write, the file keeps only whole lines", async () => {
  const path = createOutputPath();
  const args = [process.execPath, ICSCTL, ...(await createArgs("gateway")), "--record", path];
  const child = spawn("prlimit", ["--fsize=4096", ...args]);
  onTestFinished(() => void child.kill("SIGKILL"));
  const stderr = text(child.stderr);
  const client = (await startNode()).client(PROBE_V1, await createLineReader(child, stderr)());
  await client.ADD(2, 3);
  await waitUntil(() => statSync(path).size > 0);
  await client.ECHO(new Uint8Array(4096));
  child.kill();
  expect(await stderr).toContain("1 of 2 calls were dropped");
  expect(JSON.parse(readFileSync(path, "utf8"))).toMatchObject({ result: 5 });
});
