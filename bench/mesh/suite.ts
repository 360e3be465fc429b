import { equal } from "node:assert/strict";
import { join } from "node:path";
import { build } from "esbuild";
import { startEtcd } from "../../interop-tests/testing/etcd.ts";
import { createTemporaryDirectory, type Settings, selectRows, type Table } from "../harness.ts";
import { formatBytes } from "../table.ts";
import { startWorker, type Worker } from "../worker.ts";
import type { Footprint } from "./member.ts";

const NODE_COUNT = 32;
/** The size of the baseline cluster, which is subtracted to exclude fixed costs from the per-peer results. */
const INITIAL_NODE_COUNT = 2;

const SCENARIOS = [
  { name: "calls at priority 0", priorities: [0] },
  { name: "calls at every priority", priorities: [0, 1, 2, 3, 4] },
];

async function measureFootprint(members: Worker[], priorities: number[]): Promise<Footprint> {
  const requestFootprint = async (member: Worker, callPriorities: number[]): Promise<Footprint> =>
    JSON.parse(
      await member.sendRequest(JSON.stringify({ members: members.length, priorities: callPriorities })),
    );
  const footprints = await Promise.all(members.map((member) => requestFootprint(member, priorities)));
  equal(new Set(footprints.map(({ view }) => view)).size, 1, "the members report different view numbers");
  return requestFootprint(members[0], []);
}

async function measureScenario(script: string, priorities: number[]): Promise<string[]> {
  const etcd = await startEtcd();
  const members: Worker[] = [];
  const growCluster = (count: number): Promise<Footprint> => {
    while (members.length < count) {
      members.push(startWorker(process.execPath, [script, String(members.length), etcd.url]));
    }
    return measureFootprint(members, priorities);
  };
  try {
    const [initial, final] = [await growCluster(INITIAL_NODE_COUNT), await growCluster(NODE_COUNT)];
    const computePerPeer = (field: keyof Footprint): number =>
      (final[field] - initial[field]) / (NODE_COUNT - INITIAL_NODE_COUNT);
    return [computePerPeer("sockets").toFixed(1), formatBytes(computePerPeer("bytes"))];
  } finally {
    await Promise.all(members.map((member) => member.close()));
    await etcd.remove();
  }
}

/** Measures sockets and memory per peer in an etcd cluster where every member broadcasts. Linux only. */
export async function runMeshSuite(settings: Settings): Promise<Table[]> {
  const selected = selectRows(SCENARIOS, settings);
  if (selected.length === 0) return [];
  using directory = createTemporaryDirectory();
  // A bundle starts much faster than the separate modules.
  const outfile = join(directory.path, "member.mjs");
  const entryPoints = [join(import.meta.dirname, "member.ts")];
  await build({ entryPoints, outfile, bundle: true, platform: "node", format: "esm", target: "node26" });
  const rows = [["scenario", "sockets", "memory"]];
  for (const { name, priorities } of selected)
    rows.push([name, ...(await measureScenario(outfile, priorities))]);
  return [{ title: `Resource usage per peer in a cluster of ${NODE_COUNT} nodes.`, rows }];
}
