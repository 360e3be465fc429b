import { randomUUID } from "node:crypto";
import { mkdtempDisposableSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { findFreePort } from "../../../../interop-tests/testing/free-port.ts";
import type { NodeOptions } from "../../../index.ts";
import { expectRpcError, startNode } from "../../../testing/nodes.ts";
import { SIDE_V2 } from "../../../testing/probe.gen.ts";
import { createCredentials } from "../../../transport/onc/tls/testing/credentials.ts";
import { createTempFile, runIcsctl, startIcsctl } from "../../testing/icsctl.ts";

const PROBE = join(import.meta.dirname, "../../../testing/probe.x");
const POLLING = { timeout: 20_000, interval: 50 };

/** `WORK(0)` returns the pid. `WORK(1)` returns it after SIGUSR2, and prints it first. */
const HANDLERS = `export const SIDE_V2 = {
  WORK: (n) => n === 0 ? process.pid : new Promise((resolve) => {
    process.once("SIGUSR2", () => resolve(process.pid));
    console.log(process.pid);
  }),
};`;

function startWorkers(flags: string[], module = createTempFile("handlers.mjs", HANDLERS)) {
  return startIcsctl(["serve", module, "--idl", PROBE, "--workers", "2", ...flags]);
}

/** Returns the pids that serve `connectionCount` new clients. */
async function collectPids(address: string, options: NodeOptions = {}, connectionCount = 6) {
  const pids = new Set<number>();
  for (let index = 0; index < connectionCount; index++) {
    await using app = await startNode({ reservedPort: false, ...options });
    pids.add(await app.client(SIDE_V2, address, { timeoutMs: 2000 }).WORK(0));
  }
  return [...pids];
}

function isRunning(pid: number) {
  try {
    return process.kill(pid, 0);
  } catch {
    return false;
  }
}

test("workers share each stream address, and one of them serves all UDP clients", async () => {
  using directory = mkdtempDisposableSync(join(tmpdir(), "ics-"));
  const listen = ["udp://", "tcp://", "tcp://", `unix://${directory.path}/socket`];
  if (process.platform === "linux") listen.push(`unix://@${randomUUID()}`);
  const { child, nextLine, exited, stderr } = startWorkers(
    listen.flatMap((address) => ["--listen", address]),
  );
  const pidCounts = [];
  for (const _address of listen) pidCounts.push((await collectPids(await nextLine())).length);
  expect(pidCounts).toEqual(listen.map((address) => (address === "udp://" ? 1 : 2)));
  child.kill("SIGTERM");
  expect([await exited, await stderr]).toEqual([[0, null], ""]);
});

test("workers that die are replaced on the same ports, also if all die at once", async () => {
  const { child, nextLine, stderr } = startWorkers(["--listen", "tcp://", "--listen", "udp://"]);
  const [tcp, udp] = [await nextLine(), await nextLine()];
  const killedPids = await collectPids(tcp);
  for (const pid of killedPids) process.kill(pid, "SIGKILL");
  const pids = await vi.waitFor(async () => {
    const current = await collectPids(tcp);
    expect(current.filter((pid) => !killedPids.includes(pid))).toHaveLength(2);
    return current;
  }, POLLING);
  expect(pids).toContain((await collectPids(udp))[0]);
  child.kill("SIGTERM");
  expect((await stderr).match(/was terminated by SIGKILL: replacing it/g)).toHaveLength(2);
});

test("a replacement that cannot start is retried, while the other worker serves", async () => {
  const module = createTempFile("handlers.mjs", HANDLERS);
  const { nextLine } = startWorkers(["--listen", "tcp://"], module);
  const address = await nextLine();
  const [killedPid, otherPid] = await collectPids(address);
  writeFileSync(module, `console.log("failing"); process.exit(3);`);
  process.kill(killedPid, "SIGKILL");
  expect([await nextLine(), await nextLine()]).toEqual(["failing", "failing"]);
  expect(await collectPids(address)).toEqual([otherPid]);
  writeFileSync(module, HANDLERS);
  await vi.waitFor(async () => expect(await collectPids(address)).toHaveLength(2), POLLING);
});

test("a call in flight is answered if the primary and its worker both get SIGTERM", async () => {
  const { child, nextLine, exited } = startWorkers(["--listen", "tcp://"]);
  const address = await nextLine();
  const pids = await collectPids(address);
  const call = (await startNode()).client(SIDE_V2, address).WORK(1);
  const busyPid = Number(await nextLine());
  process.kill(busyPid, "SIGTERM");
  await vi.waitFor(async () => expect(await collectPids(address)).not.toContain(busyPid), POLLING);
  child.kill("SIGTERM");
  await vi.waitFor(() => expect(pids.filter(isRunning)).toEqual([busyPid]), POLLING);
  process.kill(busyPid, "SIGUSR2");
  expect([await call, await exited]).toEqual([busyPid, [0, null]]);
});

test("a worker whose handler closes its node is replaced", async () => {
  const source = `setInterval(() => {}, 1000);
    let node;
    export default (created) => { node = created; };
    export const SIDE_V2 = { WORK(n) { if (n === 1) node.close(); return process.pid; } };`;
  const { nextLine } = startWorkers(
    ["--listen", "tcp://", "--workers", "1"],
    createTempFile("handlers.mjs", source),
  );
  const address = await nextLine();
  const closedPid = await (await startNode()).client(SIDE_V2, address).WORK(1);
  await vi.waitFor(async () => expect(await collectPids(address)).not.toContain(closedPid), POLLING);
});

test("a second signal ends the workers without draining", async () => {
  const { child, nextLine, exited } = startWorkers(["--listen", "tcp://"]);
  const address = await nextLine();
  const pids = await collectPids(address);
  const error = expectRpcError((await startNode()).client(SIDE_V2, address).WORK(1));
  await nextLine();
  child.kill("SIGTERM");
  await vi.waitFor(() => expect(pids.filter(isRunning)).toHaveLength(1), POLLING);
  child.kill("SIGTERM");
  expect([(await error).code, await exited, pids.filter(isRunning)]).toEqual([
    "NODE_DOWN",
    [null, "SIGTERM"],
    [],
  ]);
});

test("--metrics-listen reports each worker under its number", async () => {
  const url = `127.0.0.1:${await findFreePort()}`;
  const { child, nextLine, exited } = startWorkers(["--listen", "tcp://", "--metrics-listen", url]);
  await collectPids(await nextLine());
  const text = await (await fetch(`http://${url}/metrics`)).text();
  const samples = [...text.matchAll(/^ics_server_rpcs_received_total\{worker="(\d)"\} (\d+)$/gm)];
  expect(
    samples.map(([, worker]) => worker),
    text,
  ).toEqual(["1", "2"]);
  expect(Number(samples[0][2]) + Number(samples[1][2])).toBe(6);
  child.kill("SIGTERM");
  expect(await exited).toEqual([0, null]);
});

test("SIGHUP makes every worker reload its certificate", async () => {
  const [previous, next] = [createCredentials(), createCredentials()];
  const [cert, key] = [createTempFile("cert", previous.cert), createTempFile("key", previous.key)];
  const { child, nextLine } = startWorkers(["--listen", "tls://", "--tls-cert", cert, "--tls-key", key]);
  const address = await nextLine();
  const pids = await collectPids(address, { tls: { ca: previous.ca } });
  writeFileSync(cert, next.cert);
  writeFileSync(key, next.key);
  child.kill("SIGHUP");
  const nextPids = await vi.waitFor(() => collectPids(address, { tls: { ca: next.ca } }), POLLING);
  expect([pids.length, nextPids.toSorted()]).toEqual([2, pids.toSorted()]);
});

test.each([
  [["--listen", "ics://"], "call them as a group"],
  [[], "call them as a group"],
  [["--listen", "tcp://", "--id", "1"], "no --id"],
  [["--listen", "udp://"], "only worker 1 serves udp://"],
  [["--listen", "tcp://", "--record", "/nonexistent/calls.jsonl"], "--workers excludes --record"],
  [["--listen", "tcp://", "--accept-gss", "nfs@files"], "excludes --accept-gss"],
  [["--listen", "tcp://", "--secret-file", "/dev/stdin"], "'/dev/stdin' is a pipe"],
  [["--listen", "tcp://", "--workers", "1025"], "exceeds the maximum of 1024"],
  [["--listen", "tcp://:99999"], "invalid address"],
  [["--listen", "tls://"], "requires a certificate"],
])("--workers with %j is a usage error of one line", async (flags, message) => {
  const module = createTempFile("handlers.mjs", HANDLERS);
  const { status, stderr } = await runIcsctl(["serve", module, "--idl", PROBE, "--workers", "2", ...flags]);
  expect([status, stderr.split("\n")]).toEqual([2, [expect.stringContaining(message), ""]]);
});

test("a port in use ends the command with one error line", async () => {
  const [address] = (await startNode({ listen: ["tcp://"] })).addresses;
  const { exited, stderr } = startWorkers(["--listen", address]);
  expect([await exited, (await stderr).split("\n")]).toEqual([
    [1, null],
    [expect.stringContaining("EADDRINUSE"), ""],
  ]);
});
