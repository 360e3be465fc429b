/** A test's child process: `child.ts ROLE ADDRESS`. It reports to the parent with one JSON value per line. */
import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";
import { createNode } from "../index.ts";
import { PROBE_V1, SIDE_V2 } from "./probe.gen.ts";

const [role, address] = process.argv.slice(2);
const FLOOD_MESSAGE_COUNT = 1_000_000;

function printJson(value: unknown) {
  console.log(JSON.stringify(value));
}

function measureLiveBytes() {
  (globalThis.gc as () => void)();
  const { heapUsed, arrayBuffers } = process.memoryUsage();
  return heapUsed + arrayBuffers;
}

async function runServer() {
  const node = await createNode({ listen: [address] });
  node.serve(PROBE_V1, {
    ADD: (a, b) => a + b,
    WORK: () => new Promise(() => printJson("working")),
    NOTE: () => new Promise(() => {}),
    COMMIT: (n) => {
      node.close();
      return sleep(200, n);
    },
  });
  printJson(node.addresses[0]);
}

async function runSlowReceiver() {
  const node = await createNode({ listen: [address] });
  const memory: number[] = [];
  let [count, misplaced, pause] = [0, 0, nextTurn()];
  node.serve(SIDE_V2, { WORK: (n) => n });
  node.serve(PROBE_V1, {
    ADD: () => count,
    NOTE: (n) => {
      if (n !== count++) misplaced++;
      if (count % 512 === 1) pause = sleep(2);
      if (count % (FLOOD_MESSAGE_COUNT / 10) === 0) memory.push(measureLiveBytes());
      if (count === FLOOD_MESSAGE_COUNT) printJson({ count, misplaced, memory });
      return pause;
    },
  });
  printJson(node.addresses[0]);
}

async function runFloodSender() {
  const node = await createNode();
  const probe = node.client(PROBE_V1, address);
  const memory: number[] = [];
  for (let n = 0; n < FLOOD_MESSAGE_COUNT; n++) {
    await probe.NOTE.message(n);
    if ((n + 1) % (FLOOD_MESSAGE_COUNT / 10) === 0) memory.push(measureLiveBytes());
  }
  await node.close();
  printJson({ memory });
}

/** Sends itself SIGSTOP after sending its calls. */
async function runStoppedClient() {
  const probe = (await createNode()).client(PROBE_V1, address);
  await probe.ADD(0, 0);
  setImmediate(() => process.kill(process.pid, "SIGSTOP"));
  const calls = Array.from({ length: 200 }, async () => (await probe.ECHO(new Uint8Array(0))).length);
  printJson((await Promise.all(calls)).reduce((sum, length) => sum + length));
}

/** Reaches the end of the script with a call pending, and does not close its node. */
async function runPendingCaller() {
  const node = await createNode();
  node.client(PROBE_V1, address).WORK(1).then(printJson);
}

/** Sends one-way messages without awaiting them, and does not close its node. */
async function runMessageSender() {
  const probe = (await createNode()).client(PROBE_V1, address);
  for (let n = 0; n < 20_000; n++) probe.NOTE.message(n);
  printJson("queued");
}

const ROLES: Record<string, () => Promise<void>> = {
  server: runServer,
  slowReceiver: runSlowReceiver,
  flooder: runFloodSender,
  fetcher: runStoppedClient,
  caller: runPendingCaller,
  messenger: runMessageSender,
};

await ROLES[role]();
