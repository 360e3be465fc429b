import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { expect, test, vi } from "vitest";
import { createTempFile } from "../cli/testing/icsctl.ts";
import { EngineThread } from "./thread.ts";
import { getWorkerSource } from "./worker.source.ts";

vi.mock("./worker.source.ts");
// Less than the time for which an unresponsive worker is awaited.
vi.setConfig({ testTimeout: 20_000 });

test.each([
  ["does not compile", "}", /worker thread failed: Unexpected token/],
  ["throws as it loads", 'require("node:absent")', /worker thread failed: .*node:absent/],
  [
    "throws later",
    'setTimeout(() => Promise.reject(new RangeError("late")), 20)',
    /worker thread failed: late/,
  ],
])("a worker that %s fails each request with the cause", (_name, source, message) => {
  vi.mocked(getWorkerSource).mockReturnValue(source);
  const thread = new EngineThread();
  for (const id of [0, 1])
    expect(() => thread.waitForResponse(thread.postRequest({ kind: "close", id, client: 0 }), 0)).toThrow(
      message,
    );
});

/** Runs `script` with at most 64 file descriptors. `tryConnect` prints the outcome of `connectSync`. */
async function runWithLimit(script: string, nodeOptions = "") {
  const source = `
    import { closeSync, openSync } from "node:fs";
    import { connectSync } from "ics-rpc";
    import { PROBE_V1 } from "./src/testing/probe.gen.ts";
    function tryConnect() {
      try { connectSync(PROBE_V1, 1).close(); console.log("connected"); }
      catch (error) { console.log(error.cause.code); }
    }
    ${script}`;
  const args = [
    "-c",
    'ulimit -n 64 && exec "$@"',
    "sh",
    process.execPath,
    "--input-type=module",
    "--eval",
    source,
  ];
  const options = {
    cwd: new URL("../..", import.meta.url),
    env: { ...process.env, NODE_OPTIONS: nodeOptions },
  };
  return (await promisify(execFile)("sh", args, options)).stdout;
}

test("connectSync fails at once until the process has enough file descriptors", async () => {
  const output = await runWithLimit(`
    console.log("start");
    const descriptors = [];
    try { for (;;) descriptors.push(openSync("/dev/null")); } catch {}
    for (let count = 0; count < 8; count++) { tryConnect(); closeSync(descriptors.pop()); }`);
  expect(output).toMatch(/^start\n(EMFILE\n)+(connected\n)+$/);
});

test("the worker does not run a preloaded module of the application", async () => {
  const preload = createTempFile("preload.cjs", "process.chdir('.');");
  expect(await runWithLimit("tryConnect()", `--require ${preload} --import=${preload}`)).toBe("connected\n");
});

test("connectSync fails at once if workers are not permitted", async () => {
  expect(await runWithLimit("tryConnect()", "--permission --allow-fs-read=*")).toBe("ERR_ACCESS_DENIED\n");
});
