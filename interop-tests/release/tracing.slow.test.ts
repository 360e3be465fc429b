// Runs if ICS_RELEASE_DIRECTORY names a built checkout of release 0.1. release.test.ts replays its recorded session.
import { execFile, spawn } from "node:child_process";
import { cpSync, mkdirSync, mkdtempDisposableSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { promisify } from "node:util";
import { SpanKind } from "@opentelemetry/api";
import { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } from "@opentelemetry/sdk-trace-node";
import { beforeEach, describe, expect, onTestFinished, test } from "vitest";
import { instrumentNode } from "../../src/opentelemetry/index.ts";
import { ICS_LOOPBACK, startNode } from "../../src/testing/nodes.ts";
import { createLineReader } from "../../src/testing/output.ts";
import { SAMPLE } from "../every-type/sample.ts";
import { RELEASE_V1, xdr_everything } from "./frozen.gen.ts";
import { callScenario, LOG_LINES, serveScenario } from "./testing/scenario.ts";

const releaseDirectory = process.env.ICS_RELEASE_DIRECTORY;
const exporter = new InMemorySpanExporter();
new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }).register();

/** Returns a copy of this directory in which `ics-rpc` resolves to the release. */
function createReleaseProject(): string {
  const directory = mkdtempDisposableSync(join(tmpdir(), "ics-release-"));
  onTestFinished(() => directory.remove());
  cpSync(import.meta.dirname, directory.path, { recursive: true });
  writeFileSync(join(directory.path, "package.json"), '{ "type": "module" }');
  mkdirSync(join(directory.path, "node_modules"));
  symlinkSync(resolve(releaseDirectory), join(directory.path, "node_modules/ics-rpc"));
  return directory.path;
}

async function startReleasedServer(): Promise<string> {
  const child = spawn(process.execPath, ["testing/released-node.ts", "serve"], {
    cwd: createReleaseProject(),
    stdio: ["ignore", "pipe", "inherit"],
  });
  onTestFinished(() => void child.kill());
  return (await createLineReader(child)()).split(" ")[0];
}

async function startTracedNode() {
  const node = await startNode({ listen: [ICS_LOOPBACK] });
  instrumentNode(node);
  return node;
}

function listSpanNames(kind: SpanKind): string[] {
  return exporter.getFinishedSpans().flatMap((span) => (span.kind === kind ? span.name : []));
}

describe.runIf(releaseDirectory)("with tracing on", () => {
  beforeEach(() => exporter.reset());

  // The release ends a session at a frame with the METADATA flag, so each result shows that none was sent.
  test.each(["directly", "through a gateway"])("the current node calls a released node %s", async (route) => {
    let address = await startReleasedServer();
    if (route !== "directly") {
      const gateway = await startTracedNode();
      gateway.forward(address);
      [address] = gateway.addresses;
    }
    const app = await startTracedNode();
    const client = app.client(RELEASE_V1, address, { metadata: { tenant: "x".repeat(10_000) } });
    // The metadata would exhaust the 8 MiB window if it were counted.
    for (let count = 0; count < 1000; count++) await client.TOUCH();
    if (route === "directly") await callScenario(app, address, SAMPLE);
    expect(listSpanNames(SpanKind.CLIENT)).toContain("RELEASE_V1/TOUCH");
  });

  test("a released node calls the current node", async () => {
    const server = await startTracedNode();
    const logLines = serveScenario(server);
    const sampleHex = xdr_everything.encode(SAMPLE).toHex();
    const args = ["testing/released-node.ts", "call", server.addresses[0], sampleHex];
    await promisify(execFile)(process.execPath, args, { cwd: createReleaseProject() });
    expect(logLines).toEqual(LOG_LINES);
    expect(listSpanNames(SpanKind.SERVER)).toContain("RELEASE_V1/ECHO_ALL");
  });
});
