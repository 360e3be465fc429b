/**
 * A cluster member on the built package. Until SIGTERM, it serves and sends calls at a constant rate, and records
 * both.
 */
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { createNode, type Node, RpcError } from "ics-rpc";
import { PROBE_V1 } from "../../src/testing/probe.gen.ts";
import { createRecorder, STYLES, type Style, TARGETS } from "./history.ts";
import { HEARTBEAT_MS, LEASE_MS } from "./plan.ts";
import { Random } from "./random.ts";

export interface MemberOptions {
  readonly id: number;
  /** The value of `Entry.process` in this member's history entries. */
  readonly processNumber: number;
  readonly seed: number;
  readonly directory: string;
  readonly address: string;
  readonly endpoint: string;
  readonly secret: string;
}

const TICK_MS = 20;
const CALLS_PER_TICK = 6;
/** One timeout is shorter than the detection time of a failed link, and the other is longer. */
const TIMEOUTS_MS = [400, 3000];
/** Handler durations. They vary so that replies are reordered, and some arrive after the call's timeout. */
const WORK_MS = [...new Array(30).fill(0), 1, 2, 5, 10, 20, 50, 100, 200, 500];
const CALLS_PER_PROCESS = 1_000_000;

const { id, processNumber, seed, directory, address, endpoint, secret }: MemberOptions = JSON.parse(
  process.argv[2],
);
const record = createRecorder(directory, processNumber);
const traffic = new Random(`traffic ${seed} ${processNumber}`);

let runQueueWaitMs = 0;

/** Records time in the kernel's run queue, which the deadline check attributes to machine load and subtracts. */
function recordStarvation(): void {
  const before = runQueueWaitMs;
  runQueueWaitMs = Number(readFileSync("/proc/self/schedstat", "utf8").split(" ")[1]) / 1e6;
  if (runQueueWaitMs - before > TICK_MS) record({ type: "starved", ms: runQueueWaitMs - before });
}

async function joinCluster(): Promise<Node> {
  for (;;) {
    try {
      const etcd = { endpoints: [endpoint], leaseMs: LEASE_MS };
      return await createNode({ id, listen: [address], secret, etcd, limits: { heartbeatMs: HEARTBEAT_MS } });
    } catch (error) {
      // The previous process's lease may still hold this node ID.
      record({ type: "note", text: String(error) });
      await sleep(200);
    }
  }
}

/** Encodes `call` in a payload of up to 64 KiB, so that a fault can interrupt its transfer. */
function createPayload(call: number): Buffer {
  return Buffer.alloc(8 * 2 ** (call % 14), call.toString(16).padStart(8, "0"));
}

/** Returns the call ID that `createPayload` encoded in `blob`, or -1 if `blob` is corrupt. */
function parseCallId(blob: Uint8Array): number {
  const call = Number.parseInt(Buffer.from(blob.subarray(0, 8)).toString(), 16);
  return call >= 0 && createPayload(call).equals(blob) ? call : -1;
}

function recordRun(call: number): void {
  record({ type: "ran", call, node: id, incarnation: node.ics.incarnation });
}

function runHandler<Result>(call: number, result: Result): Result | Promise<Result> {
  recordRun(call);
  const workMs = WORK_MS[call % WORK_MS.length];
  return workMs ? sleep(workMs, result) : result;
}

async function makeCall(call: number): Promise<void> {
  const [style, target, timeoutMs] = [
    traffic.pickElement(STYLES),
    traffic.pickElement(TARGETS),
    traffic.pickElement(TIMEOUTS_MS),
  ];
  const client = clients[TARGETS.indexOf(target)];
  const styles: Record<Style, () => Promise<number | undefined>> = {
    rpc: () => client.WORK(call, { timeoutMs }),
    idempotent: () => client.READ(call, { timeoutMs }),
    ticket: async () => {
      const ticket = client.ECHO.send(createPayload(call), { timeoutMs });
      await sleep(TICK_MS);
      return parseCallId(await ticket.wait());
    },
    message: () => client.NOTE.message(call, { timeoutMs }).then(() => undefined),
  };
  record({ type: "called", call, style, target, timeoutMs });
  try {
    record({ type: "succeeded", call, replyTo: await styles[style]() });
  } catch (error) {
    if (!(error instanceof RpcError)) throw error;
    record({ type: "failed", call, code: error.code, mayHaveRun: error.mayHaveRun });
  }
}

record({ type: "started", node: id });
const node = await joinCluster();
if (node.view) record({ type: "view", view: node.view, incarnation: node.ics.incarnation });
node.on("view", (view) => record({ type: "view", view, incarnation: node.ics.incarnation }));
node.on("expelled", ({ reason }) => record({ type: "expelled", reason }));
node.on("down", ({ peer, reason }) => record({ type: "down", peer: peer.id, reason }));
// Deferred, so that messages accepted in the same event loop turn are recorded before their loss.
node.on("lost", ({ peer, messages }) => process.nextTick(record, { type: "lost", peer: peer.id, messages }));
node.on("fault", ({ subject, error }) => record({ type: "note", text: `${subject}: ${error}` }));
node.serve(PROBE_V1, {
  WORK: (call) => runHandler(call, call),
  READ: (call) => runHandler(call, call),
  ECHO: (blob) => runHandler(parseCallId(blob), blob),
  NOTE: recordRun,
});
const clients = TARGETS.map((target) => node.client(PROBE_V1, target === "pair" ? [2, 3] : target));

let nextCall = processNumber * CALLS_PER_PROCESS;
const ticker = setInterval(() => {
  recordStarvation();
  for (let count = 0; count < CALLS_PER_TICK; count++) makeCall(nextCall++);
}, TICK_MS);
const terminated = once(process, "SIGTERM");
console.log("joined");
await terminated;
clearInterval(ticker);
await node.close();
