import { mkdirSync, readdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { ICSCTL, runIcsctl } from "../../src/cli/testing/icsctl.ts";
import { loadCorpusUnits } from "../testing/corpus.ts";
import { getNodeCommand, Namespace } from "../testing/namespace.ts";
import { capturePackets } from "./testing/capture.ts";
import { createTempDirectory, describeWithCorpus, GANESHA, startGanesha } from "./testing/processes.ts";
import { computeSha256 } from "./testing/sha256.ts";

const REQUIREMENTS = {
  ...GANESHA,
  cc: "gcc",
  tshark: "tshark",
  "nfs-ls": "libnfs-utils",
  "nfs-cat": "libnfs-utils",
  "/usr/include/nfsc/libnfs.h": "libnfs-dev",
};
const IDL = loadCorpusUnits()
  .filter(({ name }) => name === "libnfs-nfs" || name === "libnfs-mount")
  .flatMap(({ files }) => files.flatMap((file) => ["--idl", file]));
const MAP_FLAGS = ["--map", "fhandle3,nfs_fh3", "--map", "fileid3"];
const IGNORE_FLAGS = ["nfstime3", "writeverf3", "fattr3.fsid", "fattr3.used"].flatMap((type) => [
  "--ignore",
  type,
]);
const PORTMAP_PROGRAM = 100_000;

/** Returns the output of `nfs-ls` and the digest of the output of `nfs-cat`, for what the workload wrote. */
async function readExport(host: Namespace, exportPath: string) {
  const url = `nfs://127.0.0.1${exportPath}`;
  return {
    listing: await host.runChecked(["nfs-ls", `${url}/final`]),
    digest: computeSha256(await host.runChecked(["nfs-cat", `${url}/final/large`])),
  };
}

/** Starts nfs-ganesha on a new, empty `exportPath`. The previous directory is kept, so that no inode is reused. */
async function startEmptyServer(exportPath: string): Promise<Namespace> {
  renameSync(exportPath, join(createTempDirectory({}), "previous"));
  mkdirSync(exportPath);
  const host = await Namespace.create();
  await startGanesha(host, exportPath);
  return host;
}

async function recordWorkload(exportPath: string) {
  const directory = createTempDirectory({});
  const [workload, capture, recording] = ["workload", "nfs.pcapng", "calls.jsonl"].map((name) =>
    join(directory, name),
  );
  const host = await startEmptyServer(exportPath);
  await host.runChecked([
    "cc",
    join(import.meta.dirname, "testing/libnfs-workload.c"),
    "-lnfs",
    "-o",
    workload,
  ]);
  let expectedOutput = { listing: "", digest: "" };
  async function runClients() {
    await host.runChecked([workload, exportPath]);
    expectedOutput = await readExport(host, exportPath);
  }
  await capturePackets(host, runClients, capture);
  await host.close();
  const { status, stdout } = await runIcsctl(["pcap", capture, ...IDL]);
  expect(status).toBe(0);
  // Each host's rpcbind reports its own ports.
  const lines = stdout
    .trim()
    .split("\n")
    .filter((line) => JSON.parse(line).program !== PORTMAP_PROGRAM);
  writeFileSync(recording, lines.join("\n"));
  return { recording, expectedOutput, names: lines.map((line) => JSON.parse(line).name) };
}

describeWithCorpus(REQUIREMENTS, "a capture of libnfs against nfs-ganesha", () => {
  test("replays against a server with other file handles, with no difference under --map and --ignore", async () => {
    const exportPath = createTempDirectory({});
    const { recording, expectedOutput, names } = await recordWorkload(exportPath);
    async function replayRecording(...flags: string[]) {
      const host = await startEmptyServer(exportPath);
      const result = await host.run(
        getNodeCommand(ICSCTL, "replay", recording, "--to", "tcp://127.0.0.1", ...IDL, ...flags),
      );
      await host.close();
      return result;
    }

    const changes = ["CREATE", "WRITE", "SETATTR", "MKDIR", "RENAME", "LINK", "SYMLINK", "REMOVE", "RMDIR"];
    expect(names).toEqual(expect.arrayContaining(changes.map((name) => `NFS_V3.NFS3_${name}`)));
    expect(await replayRecording(...MAP_FLAGS, ...IGNORE_FLAGS)).toMatchObject({ status: 0, stdout: "" });
    expect(readdirSync(exportPath, { recursive: true }).sort()).toEqual([
      "final",
      "final/large",
      "final/small",
      "final/symlink",
    ]);
    expect(computeSha256(readFileSync(join(exportPath, "final/large")))).toBe(expectedOutput.digest);

    expect(await replayRecording(...IGNORE_FLAGS)).toMatchObject({
      status: 1,
      stdout: expect.stringContaining("mountinfo.fhandle"),
    });
    expect(await replayRecording(...MAP_FLAGS)).toMatchObject({
      status: 1,
      stdout: expect.stringContaining("mtime"),
    });
  }, 120_000);

  test("lets mock answer nfs-ls and nfs-cat as the server did", async () => {
    const exportPath = createTempDirectory({});
    const { recording, expectedOutput } = await recordWorkload(exportPath);
    const host = await Namespace.create();
    await host.startRpcbind();
    await host
      .spawn(
        getNodeCommand(
          ICSCTL,
          "mock",
          ...IDL,
          "--recording",
          recording,
          "--listen",
          "tcp://127.0.0.1",
          "--register",
        ),
      )
      .readLine();

    expect(expectedOutput.listing).toMatch(/1500000 large$/m);
    expect(await readExport(host, exportPath)).toEqual(expectedOutput);
  }, 120_000);
});
