import { Random } from "./random.ts";

export const NODES = [1, 2, 3];
export const LEASE_MS = 2000;
export const HEARTBEAT_MS = 200;
/** The host number of etcd. */
export const ETCD = 100;
export const KINDS = [
  "kill",
  "restart",
  "freeze",
  "one-way",
  "partition",
  "cut",
  "etcd",
  "restore",
  "compact",
] as const;

export interface Fault {
  readonly kind: (typeof KINDS)[number];
  /** The host that the fault targets. */
  readonly host: number;
  /** The hosts on the other side of a partition, or the node that leaves during a `compact`. */
  readonly others: readonly number[];
  readonly durationMs: number;
  /** The pause before the next fault, which is often shorter than the cluster's recovery time. */
  readonly pauseMs: number;
}

/** Returns one fault of each kind, followed by more until their durations and pauses total `seconds`. */
export function createFaultPlan(seed: number, seconds: number): Fault[] {
  const random = new Random(`plan ${seed}`);
  const faults: Fault[] = [];
  for (
    let remainingMs = seconds * 1000, isFirstRound = true;
    isFirstRound || remainingMs > 0;
    isFirstRound = false
  ) {
    for (const kind of random.shuffle(KINDS)) {
      if (!isFirstRound && remainingMs <= 0) break;
      const fault = generateFault(random, kind, isFirstRound);
      faults.push(fault);
      remainingMs -= fault.durationMs + fault.pauseMs;
    }
  }
  return faults;
}

/**
 * In the first round, freezes, partitions and etcd outages exceed the lease. Later ones may end before any node
 * detects them.
 */
function generateFault(random: Random, kind: Fault["kind"], isFirstRound: boolean): Fault {
  const [node, ...peers] = random.shuffle(NODES);
  const isBrief =
    kind === "cut" || kind === "kill" || kind === "restart" || kind === "restore" || kind === "compact";
  const durationMs = isBrief
    ? random.nextInteger(0, kind === "kill" ? 1.5 * LEASE_MS : 400)
    : random.nextInteger(isFirstRound ? 1.5 * LEASE_MS : 100, 1.75 * LEASE_MS);
  const sides = [[peers[0]], peers, [...peers, ETCD], ...(isFirstRound ? [] : [[ETCD]])];
  const others = kind === "one-way" || kind === "partition" ? random.pickElement(sides) : [];
  if (kind === "compact") others.push(peers[0]);
  return {
    kind,
    host: kind === "etcd" ? ETCD : node,
    others,
    durationMs,
    pauseMs: random.nextInteger(200, 1500),
  };
}
