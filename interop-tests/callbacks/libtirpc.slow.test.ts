import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { runTool, TIRPC_INCLUDE } from "../../src/cli/icsctl/wirecheck/toolchain.ts";
import { createRange, startNode, startPair } from "../../src/testing/nodes.ts";
import { createLineReader } from "../../src/testing/output.ts";
import { PROBE_V1 } from "../../src/testing/probe.gen.ts";
import { getPort, TCP } from "../../src/transport/onc/testing/wire.ts";
import { createTempDirectory } from "../nfs/testing/processes.ts";
import { describeWith, RPCGEN } from "../testing/peers.ts";

vi.setConfig({ testTimeout: 30_000 });

const READ = (n: number) => 2 * n;

function startPeer(...args: string[]) {
  const cwd = createTempDirectory({});
  const source = join(import.meta.dirname, "peer.c");
  runTool("cc", [TIRPC_INCLUDE, "-o", "peer", source, "-ltirpc"], {
    cwd,
    purpose: "build the callback peer",
  });
  const child = spawn(join(cwd, "peer"), args, { stdio: ["ignore", "pipe", "inherit"] });
  onTestFinished(() => void child.kill());
  return { readLine: createLineReader(child), exited: once(child, "exit") };
}

/** Calls the C peer, which calls back, and then closes `node`. */
async function exchangeCalls(node, client, peer) {
  const losses: unknown[] = [];
  node.on("lost", (loss) => losses.push(loss));
  expect(await client.WORK(1000)).toBe(999_000);
  const results = await Promise.all(createRange(10_000).map((n) => client.READ(n)));
  expect(results.every((result, n) => result === n + 1)).toBe(true);
  for (const _ of createRange(10_000)) await client.NOTE(3);
  expect(await client.COMMIT(0)).toBe(30_000);
  await client.NOTE(1);
  await node.close();
  expect([await peer.exited, losses]).toEqual([[0, null], []]);
}

describeWith(RPCGEN, "callbacks with libtirpc", () => {
  test("our server calls a C client on the client's socket", async () => {
    const { promise, resolve } = Promise.withResolvers();
    const { server, address } = await startPair(
      { READ, TOUCH: ({ connection }) => resolve(connection) },
      TCP,
    );
    const peer = startPeer("client", String(getPort(address)));
    expect(await peer.readLine()).toBe("serving");
    await exchangeCalls(server, server.client(PROBE_V1, await promise), peer);
  });

  test("a C server calls our client from its handler", async () => {
    const peer = startPeer("server");
    const app = await startNode();
    app.serve(PROBE_V1, { READ });
    const client = app.client(PROBE_V1, `tcp://127.0.0.1:${await peer.readLine()}`, {
      callbacks: [PROBE_V1],
    });
    await exchangeCalls(app, client, peer);
  });
});
