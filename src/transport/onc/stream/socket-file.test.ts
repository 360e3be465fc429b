import { randomUUID } from "node:crypto";
import { existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { expect, onTestFinished, test } from "vitest";
import { startNode, startPair } from "../../../testing/nodes.ts";
import { startChild } from "../../../testing/processes.ts";

function createSocketPath() {
  const path = `${tmpdir()}/${randomUUID()}.sock`;
  onTestFinished(() => rmSync(path, { force: true }));
  return { path, listen: [`unix://${path}`] };
}

test("the file of a killed server is replaced, and removed on close", async () => {
  const { path, listen } = createSocketPath();
  const killed = startChild("server", listen[0]);
  await killed.readJsonLine();
  killed.child.kill("SIGKILL");
  await killed.exitCode;
  expect(existsSync(path)).toBe(true);
  const { server, probe } = await startPair({}, { listen });
  expect(await probe.ADD(1, 2)).toBe(3);
  await server.close();
  expect(existsSync(path)).toBe(false);
});

test.runIf(process.platform === "linux")(
  "unix://@name is an abstract socket of exactly that name",
  async () => {
    const name = `@${randomUUID()}`;
    const { server, probe } = await startPair({}, { listen: [`unix://${name}`] });
    expect(server.addresses).toEqual([`unix://${name}`]);
    expect(await probe.ADD(1, 2)).toBe(3);
    expect(existsSync(name)).toBe(false);
    expect(readFileSync("/proc/net/unix", "utf8")).toContain(` ${name}\n`);
    await expect(startNode({ listen: ["unix://@"] })).rejects.toThrow("expected a name");
  },
);

test("the socket file of a running server is not replaced", async () => {
  const { listen } = createSocketPath();
  const { probe } = await startPair({}, { listen });
  await expect(startNode({ listen })).rejects.toThrow("EADDRINUSE");
  expect(await probe.ADD(1, 2)).toBe(3);
});

test("a regular file at the socket path is not removed", async () => {
  const { path, listen } = createSocketPath();
  writeFileSync(path, "mine");
  await expect(startNode({ listen })).rejects.toThrow("EADDRINUSE");
  expect(readFileSync(path, "utf8")).toBe("mine");
});
