import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { startNode } from "../../testing/nodes.ts";
import { createCredentials } from "../../transport/onc/tls/testing/credentials.ts";
import { createTempFile, startIcsctl } from "../testing/icsctl.ts";

const PROBE = join(import.meta.dirname, "../../testing/probe.x");
const TIMER = "setInterval(() => {}, 1000);";
const HANDLERS = "export const SIDE_V2 = { WORK: (n) => n };";

function startServer(source: string, flags: string[]) {
  return startIcsctl(["serve", createTempFile("handlers.mjs", source), "--idl", PROBE, ...flags]);
}

describe.each([[[]], [["--workers", "1"]]])("serve %j", (flags: string[]) => {
  test("exits if a module starts a timer and then throws", async () => {
    const source = `${TIMER} throw new Error("no database");`;
    const { exited, stderr } = startServer(source, [...flags, "--listen", "tcp://"]);
    expect([await exited, await stderr]).toEqual([[1, null], expect.stringContaining("no database")]);
  });

  test("exits if the port is in use and the module has started a timer", async () => {
    await using node = await startNode({ listen: ["tcp://127.0.0.1:0"] });
    const { exited, stderr } = startServer(TIMER + HANDLERS, [...flags, "--listen", node.addresses[0]]);
    expect([await exited, await stderr]).toEqual([[1, null], expect.stringContaining("EADDRINUSE")]);
  });

  test("stops on SIGTERM if the default function never returns", async () => {
    const source = `${TIMER} export default () => new Promise(() => console.log("starting"));`;
    const { child, nextLine, exited } = startServer(source, [...flags, "--listen", "tcp://"]);
    await nextLine();
    child.kill("SIGTERM");
    expect(await exited).toEqual([0, null]);
  }, 20_000);

  test("survives SIGHUP while it loads the module", async () => {
    const { cert, key } = createCredentials();
    const tlsFlags = [
      "--tls-cert",
      createTempFile("cert.pem", cert),
      "--tls-key",
      createTempFile("key.pem", key),
    ];
    const source = `process.kill(process.pid, "SIGHUP"); ${HANDLERS}`;
    const { nextLine } = startServer(source, [...flags, ...tlsFlags, "--listen", "tls://"]);
    expect(await nextLine()).toMatch(/^tls:/);
  });
});

test("the primary exits with 0 if its SIGTERM reaches a worker that is already exiting", async () => {
  // Node restores the default signal actions as it shuts down. The module does so earlier, and then waits.
  const source = `${HANDLERS} process.on("exit", () => {
    process.removeAllListeners("SIGTERM");
    process.kill(process.ppid, "SIGTERM");
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 10_000);
  });
  console.log(process.pid);`;
  const { nextLine, exited, stderr } = startServer(source, ["--workers", "1", "--listen", "tcp://"]);
  const pid = Number(await nextLine());
  await nextLine();
  process.kill(pid, "SIGTERM");
  expect([await exited, await stderr]).toEqual([[0, null], ""]);
});
