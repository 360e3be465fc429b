import { randomBytes } from "node:crypto";
import { expect, test } from "vitest";
import { Namespace } from "../testing/namespace.ts";
import { createTempDirectory, describeWithCorpus, startServer } from "./testing/processes.ts";
import { computeSha256 } from "./testing/sha256.ts";

const LIBNFS = { "nfs-ls": "libnfs-utils", "nfs-cat": "libnfs-utils" };

async function serveFiles(files) {
  const directory = createTempDirectory(files);
  const host = await Namespace.create();
  await startServer(host, directory);
  // Mount traversal calls EXPORT, whose result libnfs's mount.x wrongly declares as a list node instead of a
  // pointer.
  return (tool, path) => host.run([tool, `nfs://127.0.0.1${directory}${path}?auto-traverse-mounts=0`]);
}

describeWithCorpus(LIBNFS, "libnfs against a server on our stubs", () => {
  test("nfs-ls shows each file with its size", async () => {
    const names = Array.from({ length: 20 }, (_, size) => `café-${size}`);
    const runTool = await serveFiles(Object.fromEntries(names.map((name, size) => [name, "x".repeat(size)])));

    const { status, stdout, stderr } = await runTool("nfs-ls", "");

    expect({ status, stderr }).toEqual({ status: 0, stderr: "" });
    expect(stdout.match(/\d+ \S+$/gm).sort()).toEqual(names.map((name, size) => `${size} ${name}`).sort());
  });

  test("nfs-cat prints a file of 3 MB, and gets NFS3ERR_NOENT for a missing file", async () => {
    const text = `${randomBytes(1_500_000).toString("hex")}\n`;
    const runTool = await serveFiles({ text });

    const { status, stdout } = await runTool("nfs-cat", "/text");

    expect([status, computeSha256(stdout)]).toEqual([0, computeSha256(text)]);
    expect((await runTool("nfs-cat", "/missing")).stderr).toContain("NFS3ERR_NOENT");
  });
});
