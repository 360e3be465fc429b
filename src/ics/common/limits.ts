import { describeValue } from "../../../xdr/error.ts";
import { loadFs, loadV8 } from "../../util/builtins.ts";
import { checkOptionNames } from "../../util/validate-options.ts";

const MiB = 1024 * 1024;

/** The size, count and time limits of a node. Each is a positive integer. */
export interface Limits {
  /** The timeout of a call that sets no `timeoutMs`. Default 25 s. */
  readonly timeoutMs: number;
  /** The maximum size of the encoded arguments or result that this node sends or accepts. Default 64 MiB. */
  readonly maxMessageBytes: number;
  /**
   * The maximum length of the send queue for each target and channel; further calls fail with `BUSY`. Default
   * 250,000.
   */
  readonly maxUnsentCalls: number;
  /** The maximum total size of the calls in one send queue. Default 1 GiB. */
  readonly maxUnsentBytes: number;
  /** The number of calls from one sender that may be queued on a channel before it is throttled. Default 4,096. */
  readonly maxQueuedCalls: number;
  /** The total size of one sender's queued calls on a channel before it is throttled. Default 8 MiB. */
  readonly maxQueuedBytes: number;
  /** The maximum number of queued and running calls at each priority, from all senders. Default 65,536. */
  readonly maxHandles: number;
  /**
   * The maximum total size of the encoded arguments of queued and running calls at priority 0. Each higher priority
   * may use twice this value. Default: a quarter of the heap limit, and at most 256 MiB.
   */
  readonly maxHeldBytes: number;
  /**
   * The maximum heap size of the decoded arguments of all running handlers. The arguments or result of one call may
   * use half of it. Default: a third of the heap limit.
   */
  readonly maxDecodedBytes: number;
  /**
   * The maximum total size of replies that are unwritten or expected from running handlers. Default: as
   * `maxHeldBytes`.
   */
  readonly maxUnwrittenBytes: number;
  /** The maximum number of handlers that run concurrently on unreserved daemons. Default 1,024. */
  readonly maxDaemons: number;
  /** The number of additional daemons for each of the priorities 1 to 3. Default 256. */
  readonly reservedDaemons: number;
  /** The number of idle daemons, and of idle server handles, that are preallocated. Default 8. */
  readonly idleLowWater: number;
  /** The maximum number of idle daemons, and of idle handles, that are pooled. Default 1,024. */
  readonly idleHighWater: number;
  /** The maximum number of connections for each listener. Default 65,536. */
  readonly maxConnections: number;
  /**
   * The maximum total size of incomplete or not yet accepted records, on all connections. Default: as
   * `maxHeldBytes`.
   */
  readonly maxPartialBytes: number;
  /**
   * How long a peer may make no progress in sending a record or reading replies before it is disconnected. A tenth
   * of this value applies while other peers wait for the memory that it holds. Default 25 s.
   */
  readonly maxStallMs: number;
  /** The maximum number of open links with no pending call. Default: an eighth of `ulimit -n`, and at most 4,096. */
  readonly maxIdleLinks: number;
  /**
   * The maximum number of relayed calls that await a reply in a gateway. Default: one for each 4 KiB of heap, and
   * at most 262,144.
   */
  readonly maxRelayedCalls: number;
  /** The heartbeat interval. A peer that misses five heartbeats is down. Default 2 s, and at most 10 minutes. */
  readonly heartbeatMs: number;
  /** How long `close()` waits for the calls in flight. Default 30 s. */
  readonly drainMs: number;
}

/** Limits to override. A limit that is absent or `undefined` keeps its default. */
export type LimitOverrides = { readonly [Name in keyof Limits]?: Limits[Name] | undefined };

/** The usual soft limit, assumed on platforms that have no `/proc`. */
const DEFAULT_DESCRIPTOR_LIMIT = 1024;

function getDescriptorLimit(): number {
  try {
    return Number(
      /^Max open files +(\d+)/m.exec(loadFs().readFileSync("/proc/self/limits", "utf8"))?.[1] ?? Infinity,
    );
  } catch {
    return DEFAULT_DESCRIPTOR_LIMIT;
  }
}

/** Buffer limits scale with the heap limit, since operators use that to set a process's memory budget. */
function getDefaultLimits(): Limits {
  const heapBytes = loadV8().getHeapStatistics().heap_size_limit;
  const bufferBytes = Math.min(Math.floor(heapBytes / 4), 256 * MiB);
  return {
    timeoutMs: 25_000,
    maxMessageBytes: 64 * MiB,
    maxUnsentCalls: 250_000,
    maxUnsentBytes: 1024 * MiB,
    maxQueuedCalls: 4096,
    maxQueuedBytes: 8 * MiB,
    maxHandles: 65_536,
    maxHeldBytes: bufferBytes,
    maxDecodedBytes: Math.min(Math.floor(heapBytes / 3), MAX_LIMIT_VALUE),
    maxUnwrittenBytes: bufferBytes,
    maxDaemons: 1024,
    reservedDaemons: 256,
    idleLowWater: 8,
    idleHighWater: 1024,
    maxConnections: 65_536,
    maxPartialBytes: bufferBytes,
    maxStallMs: 25_000,
    maxIdleLinks: Math.min(Math.ceil(getDescriptorLimit() / 8), 4096),
    maxRelayedCalls: Math.min(Math.floor(heapBytes / 4096), 262_144),
    heartbeatMs: 2000,
    drainMs: 30_000,
  };
}

/** A record's length, including headers, and a timer's delay are both limited to 31 bits. */
const MAX_LIMIT_VALUE = 2 ** 31 - 4096;

/** A peer chooses its own heartbeat interval, which determines how long its calls are retained after it fails. */
export const MAX_HEARTBEAT_MS = 600_000;

/** Returns the default limits merged with `overrides`. Throws for an unknown name or a value out of range. */
export function resolveLimits(overrides: LimitOverrides = {}): Limits {
  const defaults = getDefaultLimits();
  checkOptionNames("limit", overrides, defaults);
  const definedOverrides = Object.entries(overrides).filter(
    (entry): entry is [string, number] => entry[1] !== undefined,
  );
  for (const [name, value] of definedOverrides) {
    const maxValue = name === "heartbeatMs" ? MAX_HEARTBEAT_MS : MAX_LIMIT_VALUE;
    if (!Number.isInteger(value) || value < 1 || value > maxValue) {
      throw new RangeError(
        `limits.${name} must be an integer from 1 to ${maxValue}, not ${describeValue(value)}`,
      );
    }
  }
  return { ...defaults, ...Object.fromEntries(definedOverrides) };
}

/** Formats a limit and its value for an error message, as in `limits.maxDaemons = 1024`. */
export function formatLimit(limits: Limits, name: keyof Limits): string {
  return `limits.${name} = ${limits[name]}`;
}

/** The maximum heap size, in bytes, of the decoded arguments or result of one call. */
export function getCallHeapLimit(limits: Limits): number {
  return Math.floor(limits.maxDecodedBytes / 2);
}
