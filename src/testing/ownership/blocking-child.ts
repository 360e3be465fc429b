/** Runs the batches on standard input through `connectSync`, and prints the violations as JSON. */
import { json } from "node:stream/consumers";
import { connectSync, type SyncOptions } from "ics-rpc";
import { PROBE_V1 } from "../probe.gen.ts";
import { ArrayInspector, type PlannedCall, runCall } from "./payloads.ts";

const { address, options, batches } = (await json(process.stdin)) as {
  address: string;
  options: SyncOptions;
  batches: PlannedCall[][];
};
const inspector = new ArrayInspector();
using client = connectSync(PROBE_V1, address, options);
for (const batch of batches) await Promise.all(batch.map((call) => runCall(client, call, inspector)));
console.log(JSON.stringify(inspector.violations));
