/**
 * `record.ts RELEASE_DIRECTORY`, on a built checkout of the oldest supported release. Rewrites frozen.gen.ts with
 * that release's icsgen, and session.tsv with a session between two of its nodes. Then tests the release against the current build.
 */
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, mkdirSync, mkdtempDisposableSync, symlinkSync, writeFileSync } from "node:fs";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { promisify } from "node:util";
import { createLineReader } from "../../../src/testing/output.ts";
import { xdr_everything } from "../../every-type/every-type.gen.ts";
import { SAMPLE } from "../../every-type/sample.ts";
import { readRecords, sendRecord } from "../../second-peer/testing/peer.ts";
import { type RecordedFrame, writeRecording } from "./recording.ts";

const releaseDirectory = resolve(process.argv[2]);
const sourceDirectory = join(import.meta.dirname, "..");
const sampleHex = Buffer.from(xdr_everything.encode(SAMPLE)).toString("hex");
const runNode = (cwd: string, ...args: string[]) => promisify(execFile)(process.execPath, args, { cwd });

/** Both sides run `testing/released-node.ts`, with `ics-rpc` resolving to a different package directory. */
using scratch = mkdtempDisposableSync(join(tmpdir(), "ics-release-"));
const SIDES = {
  released: { cwd: scratch.path, packageDirectory: releaseDirectory },
  current: { cwd: sourceDirectory, packageDirectory: join(sourceDirectory, "../..") },
};

async function startServer(cwd: string) {
  const child = spawn(process.execPath, ["testing/released-node.ts", "serve"], {
    cwd,
    stdio: ["ignore", "pipe", "inherit"],
  });
  return {
    addresses: (await createLineReader(child)()).split(" "),
    [Symbol.dispose]: () => void child.kill(),
  };
}

function runClient(cwd: string, address: string) {
  return runNode(cwd, "testing/released-node.ts", "call", address, sampleHex);
}

async function recordSession(): Promise<RecordedFrame[]> {
  using server = await startServer(SIDES.released.cwd);
  const frames: RecordedFrame[] = [];
  await using relay = createServer((dialler) => {
    const acceptor = connect(Number(new URL(server.addresses[0]).port), "127.0.0.1");
    let channel: number | undefined;
    const relayRecords = async (sender: RecordedFrame["sender"], source: Socket, target: Socket) => {
      for await (const bytes of readRecords(source)) {
        channel ??= bytes.readUInt32BE(8);
        frames.push({ sender, channel, bytes });
        sendRecord(target, bytes);
      }
      target.end();
    };
    Promise.allSettled([
      relayRecords("dialler", dialler, acceptor),
      relayRecords("acceptor", acceptor, dialler),
    ]);
  });
  await once(relay.listen(0, "127.0.0.1"), "listening");
  await runClient(SIDES.released.cwd, `ics://127.0.0.1:${(relay.address() as AddressInfo).port}`);
  return frames;
}

const inputs = ["release.x", "release.svc", join(releaseDirectory, "src/inspection/inspection.x")];
await runNode(
  sourceDirectory,
  join(releaseDirectory, "dist/src/cli/icsgen.js"),
  ...inputs,
  "-o",
  "frozen.gen.ts",
);
cpSync(sourceDirectory, scratch.path, { recursive: true });
writeFileSync(join(scratch.path, "package.json"), '{ "type": "module" }');
mkdirSync(join(scratch.path, "node_modules"));
symlinkSync(releaseDirectory, join(scratch.path, "node_modules/ics-rpc"));
writeRecording(await recordSession());

for (const [clientName, serverName] of [
  ["released", "current"],
  ["current", "released"],
] as const) {
  using server = await startServer(SIDES[serverName].cwd);
  const { cwd, packageDirectory } = SIDES[clientName];
  for (const address of server.addresses) await runClient(cwd, address);
  const { stdout } = await runNode(
    cwd,
    join(packageDirectory, "dist/src/cli/icsctl.js"),
    "stat",
    "-s",
    server.addresses[0],
  );
  console.log(
    `a ${clientName} client called a ${serverName} server at ${server.addresses.join(" and ")}\n${stdout}`,
  );
}
