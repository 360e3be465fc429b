import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, onTestFinished, test } from "vitest";
import { createRange, startNode } from "../../src/testing/nodes.ts";
import { createLineReader } from "../../src/testing/output.ts";
import { encodeWords } from "../second-peer/testing/peer.ts";
import { CONTAINERS, encodeContainer, getElementHeapBytes } from "./testing/expansive-values.ts";
import { MEMORY_V1 } from "./testing/memory.gen.ts";
import { connectRawCaller } from "./testing/raw-callers.ts";

const IS_FULL_RUN = import.meta.env.MODE === "soak";
const MiB = 2 ** 20;
const MAX_RESIDENT_BYTES = 1024 * MiB;
const LARGE_BODY_BYTES = 60 * MiB;
const CONNECTION_COUNTS = IS_FULL_RUN ? [1, 10, 100] : [10];
/** The duration of an open-ended load. In a full run, it includes the first disconnection of stalled peers. */
const LOAD_MS = IS_FULL_RUN ? 4000 : 500;
const PROBE_INTERVAL_MS = 100;

async function startServer(scheme: string) {
  const script = join(import.meta.dirname, "testing/memory-server.ts");
  const child = spawn(process.execPath, ["--max-old-space-size=512", script], {
    stdio: ["ignore", "pipe", "inherit"],
  });
  onTestFinished(() => void child.kill("SIGKILL"));
  const { addresses, limits } = JSON.parse(await createLineReader(child)());
  const address: string = addresses[scheme];
  const client = (await startNode()).client(MEMORY_V1, address);
  let maxLatencyMs = 0;

  async function expectEchoReply() {
    const startMs = performance.now();
    expect(await client.ECHO(Uint8Array.of(7))).toEqual(Uint8Array.of(7));
    maxLatencyMs = Math.max(maxLatencyMs, performance.now() - startMs);
  }

  return {
    client,
    callHeapBytes: limits.maxDecodedBytes / 2,
    connectCallers: (count: number) => Promise.all(createRange(count).map(() => connectRawCaller(address))),

    /**
     * Calls `ECHO` periodically until `load` settles and once afterwards, then checks the server's peak resident
     * size.
     */
    async expectBoundedMemory(load: Promise<unknown>) {
      const loadEnd = load.then(() => true);
      while (!(await Promise.race([loadEnd, sleep(PROBE_INTERVAL_MS, false)]))) await expectEchoReply();
      await expectEchoReply();
      const status = readFileSync(`/proc/${child.pid}/status`, "utf8");
      const peakBytes = 1024 * Number(/^VmHWM:\s*(\d+) kB/m.exec(status)[1]);
      if (IS_FULL_RUN) {
        const figures = `peak ${Math.round(peakBytes / MiB)} MiB, maximum latency ${Math.round(maxLatencyMs)} ms`;
        console.log(`${expect.getState().currentTestName}: ${figures}`);
      }
      expect(peakBytes).toBeLessThan(MAX_RESIDENT_BYTES);
    },
  };
}

describe.runIf(process.platform === "linux").each(["tcp", "ics"])(
  "over %s, a server with a 512 MiB heap",
  (scheme) => {
    describe.each(CONNECTION_COUNTS)("and %i connections", (connectionCount) => {
      test.each(IS_FULL_RUN ? ["READ_SHARED", "READ_FRESH"] : ["READ_FRESH"])(
        "that never read the 1 MiB results of %s",
        async (procedure) => {
          const server = await startServer(scheme);
          for (const caller of await server.connectCallers(connectionCount)) {
            for (const _ of createRange(1000)) caller.sendCall(procedure, encodeWords(MiB - 4));
          }
          await server.expectBoundedMemory(sleep(LOAD_MS));
        },
      );

      test("that stall inside a 60 MiB record", async () => {
        const server = await startServer(scheme);
        const body = Buffer.alloc(LARGE_BODY_BYTES, encodeWords(LARGE_BODY_BYTES - 4));
        for (const caller of await server.connectCallers(connectionCount)) caller.sendCall("ECHO", body, 4);
        await server.expectBoundedMemory(sleep(LOAD_MS));
      });

      const containers = IS_FULL_RUN ? CONTAINERS : [CONTAINERS[scheme === "tcp" ? 0 : 3]];
      describe.each(containers)("that send $name", (container) => {
        test.each(["just under", "far over"])("%s the decode budget", async (size) => {
          const server = await startServer(scheme);
          const budgetCount = server.callHeapBytes / getElementHeapBytes(container);
          const isUnder = size === "just under";
          const elementCount = Math.floor(
            isUnder ? 0.98 * budgetCount : LARGE_BODY_BYTES / container.element.length,
          );
          if (!isUnder) expect(elementCount).toBeGreaterThan(2 * budgetCount);
          const body = encodeContainer(container, elementCount);
          const results: unknown[] = [];
          const calls = (await server.connectCallers(connectionCount)).map(async (caller) => {
            caller.sendCall(container.procedure, body);
            results.push(await caller.readResult());
          });
          // Decoding all of 100 such calls takes minutes, and the server is saturated after the first few.
          const minimumLoad = Promise.all([sleep(LOAD_MS), Promise.race(calls)]);
          await server.expectBoundedMemory(Promise.race([Promise.all(calls), minimumLoad]));
          expect(new Set(results)).toEqual(new Set([isUnder ? elementCount : "rejected"]));
        });
      });
    });

    const resultCount = IS_FULL_RUN ? 1024 : 128;
    test(`delivers ${resultCount} results of 2 MiB to a client that reads them`, async () => {
      const server = await startServer(scheme);
      const expected = Buffer.alloc(2 * MiB, 1);
      const readBlock = async () =>
        expected.equals(await server.client.READ_FRESH(2 * MiB, { timeoutMs: 60_000 }));
      const matches = Promise.all(createRange(resultCount).map(readBlock));
      await server.expectBoundedMemory(matches);
      expect(await matches).toEqual(Array(resultCount).fill(true));
    });

    test("echoes a 60 MiB opaque", async () => {
      const server = await startServer(scheme);
      const block = randomBytes(LARGE_BODY_BYTES);
      const echo = server.client.ECHO(block);
      await server.expectBoundedMemory(echo);
      expect(block.equals(await echo)).toBe(true);
    });
  },
);
