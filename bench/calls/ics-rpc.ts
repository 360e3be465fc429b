import { equal, ok } from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import * as rpc from "ics-rpc";
import * as ics from "ics-rpc/ics";
import { SERVICE } from "../../interop-tests/testing/kdc.ts";
import { createCredentials } from "../../src/transport/onc/tls/testing/credentials.ts";
import { computeQuantile } from "../harness.ts";
import { BENCH_V1 } from "./bench.gen.js";
import type { Job } from "./rows.ts";
import { ATTR, BLOB, checkGet, checkPut, checkTouch, touchAttr } from "./service.ts";
import { createTrial, type Trial } from "./trial.ts";

type Client = rpc.Client<typeof BENCH_V1>;

const FLOOD_HANDLER_US = 10;
const FLOOD_LEAD_MS = 50;
const PROBE_COUNT = 200;

/** For `tls://`, the returned address is followed by the base64 certificate of its authority. */
export async function startServer({ scheme, secret, protection, hasAsyncHandlers }: Job): Promise<string> {
  const gss = protection && { service: SERVICE, minProtection: protection };
  const credentials = scheme === "tls" ? createCredentials() : undefined;
  const tls = credentials && { cert: credentials.cert, key: credentials.key };
  const node = await rpc.createNode({ gss, listen: [`${scheme ?? "ics"}://127.0.0.1:0`], secret, tls });
  let noteCount = 0;
  node.serve(BENCH_V1, {
    TOUCH: hasAsyncHandlers ? async (attr) => touchAttr(attr) : touchAttr,
    PUT: (blob) => blob.length,
    GET: (length) => BLOB.subarray(0, length),
    NOTE: hasAsyncHandlers ? async () => void noteCount++ : () => void noteCount++,
    NOTED() {
      const count = noteCount;
      noteCount = 0;
      return count;
    },
    SPIN(durationUs) {
      const end = performance.now() + durationUs / 1000;
      while (performance.now() < end);
    },
  });
  return credentials ? `${node.addresses[0]} ${btoa(credentials.ca)}` : node.addresses[0];
}

export async function connectClient(job: Job, servers: string[]): Promise<Trial> {
  const addresses = servers.map((server) => server.split(" ")[0]);
  const tls = job.scheme === "tls" ? { ca: atob(servers[0].split(" ")[1]) } : undefined;
  const node = await rpc.createNode({ secret: job.secret, tls });
  const defaults = job.protection && { auth: { gss: { service: SERVICE, protection: job.protection } } };
  const clients = addresses.map((address) => node.client(BENCH_V1, address, defaults));
  const [client] = clients;
  const trialFactories: Record<string, () => Trial> = {
    call: () => createTrial(job, () => client.TOUCH(ATTR), checkTouch),
    put: () => createTrial(job, () => client.PUT(BLOB), checkPut),
    get: () => createTrial(job, () => client.GET(BLOB.length), checkGet),
    ticket: () => createTrial(job, () => client.TOUCH.send(ATTR).wait(), checkTouch),
    raw: () => createTrial(job, () => callWithRawHandle(node, addresses[0]), checkTouch),
    all: () =>
      createTrial(
        job,
        () => Promise.all(clients.map((target) => target.TOUCH(ATTR))),
        (results) => results.forEach(checkTouch),
      ),
    group() {
      const group = node.client(BENCH_V1, addresses);
      return createTrial(job, () => group.TOUCH(ATTR), checkTouch);
    },
    roundRobin() {
      let callCount = 0;
      return createTrial(job, () => clients[callCount++ % clients.length].TOUCH(ATTR), checkTouch);
    },
    broadcast() {
      const broadcastClient = node.broadcast(BENCH_V1, addresses);
      return createTrial(
        job,
        () => broadcastClient.TOUCH(ATTR),
        (results) => {
          equal(results.length, addresses.length);
          for (const result of results) checkTouch(result.ok ? result.result : result.error);
        },
      );
    },
    blocking() {
      const blocking = rpc.connectSync(BENCH_V1, addresses[0], { secret: job.secret });
      return createTrial(job, () => blocking.TOUCH(ATTR), checkTouch);
    },
    message: () => (durationMs) => measureMessages(client, durationMs),
    urgent: () => () => measureFloodLatency(client, 1),
    queued: () => () => measureFloodLatency(client, 0),
  };
  return trialFactories[job.workload]();
}

async function callWithRawHandle(node: rpc.Node, address: string): Promise<unknown> {
  const { TOUCH } = BENCH_V1.procedures;
  const handle = ics.icscli_handle_get(node.ics, address, BENCH_V1, TOUCH.number);
  TOUCH.encodeArgs(handle, [ATTR]);
  ics.icscli_send(handle);
  ok((await ics.icscli_wait(handle)) === "OK", handle.error);
  const result = TOUCH.decodeResult(handle);
  ics.icscli_handle_release(handle);
  return result;
}

async function measureMessages(client: Client, durationMs: number): Promise<number> {
  const start = performance.now();
  let count = 0;
  // Reads the clock once per 64 messages, because a read per message would distort the measurement.
  for (; count % 64 !== 0 || performance.now() - start < durationMs; count++) await client.NOTE.message(ATTR);
  equal(await client.NOTED(), count);
  return ((performance.now() - start) * 1e6) / count;
}

/** Returns the p99 latency in nanoseconds. Probes are sent open-loop, to avoid coordinated omission. */
async function measureFloodLatency(client: Client, priority: number): Promise<number> {
  const sendProbe = async (): Promise<number> => {
    const start = performance.now();
    await client.TOUCH(ATTR, { priority });
    return (performance.now() - start) * 1e6;
  };
  checkTouch(await client.TOUCH(ATTR, { priority }));
  const probes: Promise<number>[] = [];
  const sendFlood = async (): Promise<void> => {
    while (probes.length < PROBE_COUNT) await client.SPIN.message(FLOOD_HANDLER_US);
    await client.NOTED();
  };
  const sendProbes = async (): Promise<void> => {
    for (await sleep(FLOOD_LEAD_MS); probes.length < PROBE_COUNT; await sleep(1)) probes.push(sendProbe());
  };
  await Promise.all([sendFlood(), sendProbes()]);
  return computeQuantile(await Promise.all(probes), 0.99);
}
