/** The ownership contract, as a seeded property. `OWNERSHIP_SEED` selects other cases. */
import { spawn } from "node:child_process";
import { join } from "node:path";
import type { Duplex } from "node:stream";
import { setImmediate as nextTurn } from "node:timers/promises";
import { crc32 } from "node:zlib";
import * as fc from "fast-check";
import { describe, expect, test, vi } from "vitest";
import { ics_default_chan } from "../../ics/index.ts";
import type { Interceptor, Node, NodeOptions } from "../../index.ts";
import { waitForProcess } from "../output.ts";
import { PROBE_V1 } from "../probe.gen.ts";
import { isSlowRun } from "../slow-run.ts";
import {
  ArrayInspector,
  formatDigest,
  getPayloads,
  mutateArray,
  type PlannedCall,
  runCall,
} from "./payloads.ts";
import { createPlans } from "./plans.ts";
import { createRawClient, serveRawHandles } from "./raw-handles.ts";

export interface OwnershipTransport {
  /** Starts a server with no service, and a node that can call it at `address`. */
  startNodes(
    serverOptions: NodeOptions,
    appOptions: NodeOptions,
  ): Promise<{ server: Node; app: Node; address: string | Duplex }>;
  /** Whether `address` is a string, which a group or a raw handle needs. Default true. */
  readonly hasAddress?: boolean;
  /** The options of a blocking client. Undefined if another process cannot reach `address`. */
  readonly blockingOptions?: NodeOptions;
  readonly datagrams?: boolean;
}

interface Variant {
  readonly name: string;
  readonly service?: typeof PROBE_V1;
  readonly interceptors?: Interceptor[];
  readonly isGroup?: boolean;
  readonly isRaw?: boolean;
}

const SEED = Number(process.env.OWNERSHIP_SEED ?? 1);
const TIMEOUT_MS = 20_000;
const LINK_STATES = ["connecting", "connected", "throttled"] as const;

const { ECHO, ECHO_ALL } = PROBE_V1.procedures;
const IDEMPOTENT_PROBE = {
  ...PROBE_V1,
  procedures: {
    ...PROBE_V1.procedures,
    ECHO: { ...ECHO, idempotent: true },
    ECHO_ALL: { ...ECHO_ALL, idempotent: true },
  },
};

const VARIANTS: Variant[] = [
  { name: "stubs" },
  { name: "idempotent procedures", service: IDEMPOTENT_PROBE },
  { name: "a group", service: IDEMPOTENT_PROBE, isGroup: true },
  { name: "interceptors", interceptors: [(_call, next) => next()] },
  {
    name: "interceptors that await before next",
    interceptors: [(_call, next) => nextTurn().then(() => next())],
  },
  { name: "raw handles", isRaw: true },
];

/** Echoes each array from a transferred buffer, which it overwrites or transfers again once that is encoded. */
function serveEchoes(server: Node, { service = PROBE_V1, interceptors, isRaw }: Variant) {
  const inspector = new ArrayInspector();
  const digests: string[] = [];
  const results: Uint8Array[] = [];
  const mutateResults = () => {
    for (const [index, array] of results.splice(0).entries()) {
      mutateArray(array, (digests.length + index) % 2 ? "overwrite" : "transfer");
    }
  };
  const receiveArray = (array: Uint8Array) => {
    const result = inspector.checkAndTransfer(array, "an argument");
    digests.push(formatDigest(result));
    results.push(result);
    return result;
  };
  const echoArrays = (arrays: Uint8Array[]) => {
    // With interceptors, the previous result may not have been copied yet.
    if (!interceptors) mutateResults();
    setImmediate(mutateResults);
    return arrays.map(receiveArray);
  };
  if (isRaw) serveRawHandles(server, receiveArray, mutateResults);
  else {
    server.serve(service, {
      ECHO: (array) => echoArrays([array])[0],
      ECHO_ALL: echoArrays,
      STORE: (array) => void echoArrays([array]),
    });
  }
  return { inspector, digests };
}

/**
 * Gives records time to pass through loopback and a gateway. The property does not depend on their arrival.
 */
async function waitForLoopback(): Promise<void> {
  for (let turnCount = 0; turnCount < 8; turnCount++) await nextTurn();
}

async function expectDelivery(digests: string[], batches: PlannedCall[][]) {
  const expected = batches.flat().flatMap(getPayloads).map(formatDigest);
  await vi.waitUntil(() => digests.length >= expected.length, { timeout: TIMEOUT_MS, interval: 1 });
  expect(digests.toSorted()).toEqual(expected.toSorted());
}

const WARM_UP_CALL: PlannedCall = {
  sizes: [8],
  patternOffset: 0,
  style: "call",
  mutation: "overwrite",
  byteOffset: 0,
};

export function testOwnership(name: string, transport: OwnershipTransport): void {
  const { startNodes, hasAddress = true, blockingOptions, datagrams = false } = transport;

  /** Each test has its own seed, so that the suite covers many combinations of size, style and mutation. */
  const createBatches = async (testName: string) =>
    (await fc.sample(createPlans(datagrams), { seed: crc32(name + testName, SEED), numRuns: 1 }))[0];

  async function checkVariant(
    variant: Variant,
    state: (typeof LINK_STATES)[number],
    batches: PlannedCall[][],
  ) {
    const { service = PROBE_V1, interceptors, isGroup, isRaw } = variant;
    // A small window keeps most calls in the sender's queue.
    const limits = state === "throttled" ? { maxQueuedCalls: 4 } : {};
    const { server, app, address } = await startNodes(
      { interceptors, limits },
      { interceptors, limits: { timeoutMs: TIMEOUT_MS } },
    );
    const { inspector, digests } = serveEchoes(server, variant);
    const client = isRaw
      ? createRawClient(app, address as string)
      : app.client(service, isGroup ? [address as string] : address);
    if (state !== "connecting") {
      await runCall(client, WARM_UP_CALL, inspector);
      digests.length = 0;
    }
    for (const batch of batches) {
      if (state === "throttled") {
        server.throttle(ics_default_chan);
        await waitForLoopback();
      }
      const calls = batch.map((call) => runCall(client, call, inspector));
      if (state === "throttled") {
        await waitForLoopback();
        expect(digests).toEqual([]);
        server.resume(ics_default_chan);
      }
      await Promise.all(calls);
      expect(inspector.violations).toEqual([]);
      await expectDelivery(digests, [batch]);
      digests.length = 0;
    }
    expect(inspector.violations).toEqual([]);
  }

  // A datagram server has no back-pressure, and discards messages while it is throttled.
  const states = LINK_STATES.filter((state) => !datagrams || state !== "throttled");

  describe(`${name} reads arguments synchronously, and returns isolated arrays:`, () => {
    const cases = VARIANTS.filter(({ isGroup, isRaw }) => hasAddress || !(isGroup || isRaw)).flatMap(
      (variant) => states.map((state) => ({ variant, state })),
    );
    // The reduced form is the first case, and one other that depends on the transport's name.
    const quickCases = [cases[0], cases[1 + (crc32(name, SEED) % (cases.length - 1))]];
    for (const { variant, state } of isSlowRun() ? cases : quickCases) {
      test(`${variant.name}, on a link that is ${state}`, async () =>
        checkVariant(variant, state, await createBatches(variant.name + state)));
    }

    if (!blockingOptions || !isSlowRun()) return;
    test("connectSync", async () => {
      const batches = await createBatches("connectSync");
      const { server, address } = await startNodes({}, {});
      const { inspector, digests } = serveEchoes(server, VARIANTS[0]);
      const child = spawn(process.execPath, [join(import.meta.dirname, "blocking-child.ts")]);
      const options = { ...blockingOptions, timeoutMs: TIMEOUT_MS };
      const outcome = await waitForProcess(child, JSON.stringify({ address, options, batches }));
      expect(outcome).toEqual({ status: 0, stdout: "[]\n", stderr: "" });
      await expectDelivery(digests, batches);
      expect(inspector.violations).toEqual([]);
    });
  });
}
