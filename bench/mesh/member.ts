// A cluster member. Usage: `member.ts ID ETCD`. Each input line is JSON: the member count to wait for, and the
// priorities to broadcast at. The response is a `Footprint` as JSON.
import { equal } from "node:assert/strict";
import { readdirSync, readlinkSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { createNode } from "ics-rpc";
import { PROBE_V1 } from "../../src/testing/probe.gen.ts";
import { measureLiveBytes } from "../memory.ts";
import { serveRequests } from "../worker.ts";

export interface Footprint {
  readonly view: number;
  readonly sockets: number;
  readonly bytes: number;
}

function isSocket(descriptor: string): boolean {
  try {
    return readlinkSync(`/proc/self/fd/${descriptor}`).startsWith("socket:");
  } catch {
    return false;
  }
}

const [id, endpoint] = process.argv.slice(2);
const node = await createNode({ id: Number(id), etcd: { endpoints: [endpoint], leaseMs: 60_000 } });
node.serve(PROBE_V1, { ADD: (a, b) => a + b, STORE: () => {} });
// Fills the process's 8 MiB write buffer pool first, so that the pool is not counted as per-peer memory.
// The first call connects. A call that had to wait for that would be written without the pool.
const self = node.client(PROBE_V1, node.addresses[0]);
await self.ADD(0, 0);
await self.STORE(new Uint8Array(24 * 1024 * 1024));
await self.ADD(0, 0);

await serveRequests(async (line) => {
  const { members, priorities }: { members: number; priorities: number[] } = JSON.parse(line);
  while (node.members.length < members) await sleep(20);
  for (const priority of priorities) {
    const results = await node.broadcast(PROBE_V1).ADD(1, 2, { priority });
    for (const result of results) if (!result.ok) throw result.error;
    equal(results.length, members);
  }
  const bytes = measureLiveBytes();
  const sockets = readdirSync("/proc/self/fd").filter(isSocket).length;
  return JSON.stringify({ view: node.view?.number ?? -1, sockets, bytes } satisfies Footprint);
});
