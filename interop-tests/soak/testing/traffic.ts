import assert from "node:assert/strict";
import { once } from "node:events";
import { connect } from "node:net";
import { type Client, createNode, type Handlers, type Node, RpcError } from "ics-rpc";
import { PROBE_V1 } from "../../../src/testing/probe.gen.ts";

type Probe = Client<typeof PROBE_V1>;
type CallKind = (probe: Probe, n: number) => Promise<unknown>;

const CALLER_COUNT = 128;
const CALLS_PER_CHURN = 2000;
const BYTES = Buffer.from(Array.from({ length: 2 ** 20 }, (_, index) => index % 251));
/** Outlives every call, so any listener that is not removed shows as a memory leak. */
const { signal: longLivedSignal } = new AbortController();

export const PLANNED_FAULT = new Error("planned");

export const HANDLERS: Handlers<typeof PROBE_V1> = {
  ADD: (a, b) => a + b,
  READ: async (n) => n,
  ECHO: (blob) => blob,
  NOTE: () => {},
  STORE: async () => {},
  COMMIT: () => Promise.reject(PLANNED_FAULT),
  // ONC RPC has no cancellation message, so the handler also resolves after `ms`.
  WORK: (ms, { signal }) =>
    new Promise((resolve) => {
      const timer = setTimeout(resolve, ms, ms);
      signal.addEventListener("abort", () => {
        clearTimeout(timer);
        resolve(ms);
      });
    }),
};

async function verifyEcho(probe: Probe, size: number): Promise<void> {
  const blob = BYTES.subarray(0, size);
  assert(blob.equals(await probe.ECHO(blob)));
}

function catchErrorCode(call: Promise<unknown>, code: string): Promise<unknown> {
  return call.catch((error) => {
    if (error instanceof RpcError && error.code === code) return code;
    throw error;
  });
}

function cancelCall(probe: Probe, n: number): Promise<unknown> {
  const controller = new AbortController();
  const call = probe.WORK(30, { signal: controller.signal });
  if (n % 2) controller.abort();
  else setImmediate(() => controller.abort());
  return catchErrorCode(call, "CANCELLED");
}

/** Each kind of call, with its weight out of 1,000. */
const KINDS: [number, CallKind][] = [
  [300, async (probe, n) => assert.equal(await probe.ADD(n, 1), n + 1)],
  [150, async (probe, n) => assert.equal(await probe.ADD.send(n, 2).wait(), n + 2)],
  [100, async (probe, n) => assert.equal(await probe.READ(n, { priority: n % 5 }), n)],
  [10, async (probe, n) => assert.equal(await probe.READ(n, { signal: longLivedSignal }), n)],
  [10, async (probe, n) => void probe.ADD.send(n, 3)],
  [280, (probe, n) => probe.NOTE.message(n)],
  [30, (probe, n) => probe.STORE.message(BYTES.subarray(0, n % 1000))],
  [104, (probe, n) => verifyEcho(probe, n % 2000)],
  [1, (probe, n) => verifyEcho(probe, n % 50 ? n % 65_536 : BYTES.length)],
  [3, (probe) => catchErrorCode(probe.WORK(30, { timeoutMs: 2 }), "TIMEOUT")],
  [4, cancelCall],
  [4, async (probe, n) => assert.equal(await catchErrorCode(probe.COMMIT(n), "SYSTEM_ERR"), "SYSTEM_ERR")],
  [4, async (probe) => assert.equal(await catchErrorCode(probe.TOUCH(), "PROC_UNAVAIL"), "PROC_UNAVAIL")],
];
const WEIGHTED_KINDS = KINDS.flatMap(([share, kind]) => Array<CallKind>(share).fill(kind));

/** Sends a seeded mix of calls to every target, while short-lived clients connect and disconnect. */
export class Traffic {
  private readonly targets: string[];
  private readonly probes: Probe[];
  private readonly outcomes = { callCount: 0, churnCount: 0, TIMEOUT: 0, CANCELLED: 0 };
  private seed = 1;

  constructor(node: Node, targets: string[]) {
    this.targets = targets;
    this.probes = targets.map((target) => node.client(PROBE_V1, target));
  }

  /** Makes `callCount` more calls. Resolves with the cumulative counts, and rejects on an unexpected result. */
  async runCalls(callCount: number): Promise<Traffic["outcomes"]> {
    const { outcomes, probes } = this;
    const end = outcomes.callCount + callCount;
    const runCaller = async (): Promise<void> => {
      while (outcomes.callCount < end) {
        if (++outcomes.callCount % CALLS_PER_CHURN === 0) await this.churnConnections();
        await this.makeCall(probes[this.nextRandom() % probes.length]);
      }
    };
    await Promise.all(Array.from({ length: CALLER_COUNT }, runCaller));
    return outcomes;
  }

  private nextRandom(): number {
    this.seed = (this.seed * 48_271) % 0x7fff_ffff;
    return this.seed >> 2;
  }

  private async makeCall(probe: Probe): Promise<void> {
    const outcome = await WEIGHTED_KINDS[this.nextRandom() % WEIGHTED_KINDS.length](probe, this.nextRandom());
    if (outcome === "TIMEOUT" || outcome === "CANCELLED") this.outcomes[outcome]++;
  }

  /** Runs three clients: one closes gracefully, one closes with a call in flight, and one resets in mid-record. */
  private async churnConnections(): Promise<void> {
    const target = this.targets[this.outcomes.churnCount++ % this.targets.length];
    const gracefulNode = await createNode({ reservedPort: false });
    await Promise.all(Array.from({ length: 8 }, () => this.makeCall(gracefulNode.client(PROBE_V1, target))));
    await gracefulNode.close();

    const abruptNode = await createNode({ reservedPort: false, limits: { drainMs: 1 } });
    const probe = abruptNode.client(PROBE_V1, target);
    const abandonedCall = probe.WORK(100).catch((error) => assert(error instanceof RpcError));
    await verifyEcho(probe, 100);
    await Promise.all([abruptNode.close(), abandonedCall]);

    const socket = connect(Number(new URL(target).port), "127.0.0.1");
    await once(socket, "connect");
    socket.write(Buffer.from("8000010000000000", "hex"), () => socket.resetAndDestroy());
    await once(socket, "close");
  }
}
