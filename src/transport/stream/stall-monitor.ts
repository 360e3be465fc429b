import { formatLimit } from "../../ics/common/limits.ts";
import type { TransportContext } from "../../ics/common/transport.ts";
import { runInCleanContext } from "../../util/clean-context.ts";
import type { RecordMemory } from "./record-memory.ts";
import { SMALL_BUFFER_BYTES } from "./record-memory.ts";

/** The connection state that `StallMonitor` reads. */
export interface MonitoredConnection {
  /** The total number of bytes read. */
  readonly readBytes: number;
  /** False while this node has paused reading, in which case inactivity is not attributed to the peer. */
  readonly isReading: boolean;
  readonly reader: {
    readonly isInsideRecord: boolean;
    readonly bufferBytes: number;
    readonly reassembledCount: number;
  };
  readonly writer: { readonly writeCount: number };
  readonly hasUnwrittenReplies: boolean;
  /** Destroys the connection because its peer has stalled. */
  evict(reason: string): void;
}

/** The numbers of consecutive checks in which a connection made no progress, by kind of progress. */
class Progress {
  idleCheckCount = 0;
  /**
   * Checks with under `MIN_PROGRESS_BYTES` read in total, so that a very slow sender cannot hold a contended
   * buffer.
   */
  slowCheckCount = 0;
  unreadCheckCount = 0;
  private readBytes = -1;
  private slowBaseBytes = -Infinity;
  private reassembledCount = -1;
  private writeCount = -1;

  update({ readBytes, isReading, reader, writer, hasUnwrittenReplies }: MonitoredConnection): void {
    const isExempt =
      !isReading || !reader.isInsideRecord || reader.reassembledCount !== this.reassembledCount;
    this.idleCheckCount = isExempt || readBytes !== this.readBytes ? 0 : this.idleCheckCount + 1;
    this.slowCheckCount =
      isExempt || readBytes - this.slowBaseBytes >= MIN_PROGRESS_BYTES ? 0 : this.slowCheckCount + 1;
    this.unreadCheckCount =
      !hasUnwrittenReplies || writer.writeCount !== this.writeCount ? 0 : this.unreadCheckCount + 1;
    if (this.slowCheckCount === 0) this.slowBaseBytes = readBytes;
    this.readBytes = readBytes;
    this.reassembledCount = reader.reassembledCount;
    this.writeCount = writer.writeCount;
  }
}

/** Checks are counted instead of time, so that a pause of this node's own event loop counts as one. */
const CHECKS_PER_STALL = 50;
/** The stall limit while other peers are waiting for memory: a tenth of `limits.maxStallMs`. */
const CHECKS_UNDER_PRESSURE = 5;
const MIN_PROGRESS_BYTES = 16 * 1024;

/** Evicts a node's connections whose peers stall inside a record or stop reading replies. */
export class StallMonitor {
  private readonly context: TransportContext;
  private readonly memory: RecordMemory;
  private readonly watched = new Map<MonitoredConnection, Progress>();
  private timer: NodeJS.Timeout | undefined;

  constructor(context: TransportContext, memory: RecordMemory) {
    this.context = context;
    this.memory = memory;
  }

  /** Watches `connection` until it has neither an unfinished record nor unwritten replies. */
  watch(connection: MonitoredConnection): void {
    if (!this.watched.has(connection)) this.watched.set(connection, new Progress());
    this.timer ??= runInCleanContext(
      (intervalMs) => setInterval(() => this.checkConnections(), intervalMs).unref(),
      this.context.limits.maxStallMs / CHECKS_PER_STALL,
    );
  }

  unwatch(connection: MonitoredConnection): void {
    this.watched.delete(connection);
    if (this.watched.size > 0) return;
    clearInterval(this.timer);
    this.timer = undefined;
  }

  private checkConnections(): void {
    const { usage } = this.context;
    const isReplyPressure = usage.isStarvedByUnwrittenReplies;
    // Evicting a small record frees little memory, and helps only if another small record is waiting.
    const minWaitingBytes = this.memory.waitingHolders
      .values()
      .reduce((minBytes, bytes) => Math.min(minBytes, bytes), Infinity);
    const isUnderRecordPressure = ({ reader }: MonitoredConnection): boolean =>
      minWaitingBytes <= SMALL_BUFFER_BYTES ||
      (minWaitingBytes < Infinity && reader.bufferBytes > SMALL_BUFFER_BYTES);
    for (const [connection, progress] of this.watched) {
      progress.update(connection);
      if (progress.idleCheckCount >= CHECKS_PER_STALL) {
        this.evictConnection(connection, "sent no data inside an incomplete record", undefined);
      } else if (progress.unreadCheckCount >= CHECKS_PER_STALL) {
        this.evictConnection(connection, "read none of its replies", undefined);
      } else if (progress.slowCheckCount >= CHECKS_UNDER_PRESSURE && isUnderRecordPressure(connection)) {
        this.evictConnection(connection, "stalled inside a record", "maxPartialBytes");
      } else if (progress.unreadCheckCount >= CHECKS_UNDER_PRESSURE && isReplyPressure) {
        this.evictConnection(connection, "read none of its replies", "maxUnwrittenBytes");
      } else if (!connection.reader.isInsideRecord && !connection.hasUnwrittenReplies) {
        this.unwatch(connection);
      }
    }
  }

  private evictConnection(
    connection: MonitoredConnection,
    stall: string,
    pressure: "maxPartialBytes" | "maxUnwrittenBytes" | undefined,
  ): void {
    const { limits, usage } = this.context;
    const timeout = formatLimit(limits, "maxStallMs");
    usage.stalledConnectionCount++;
    this.unwatch(connection);
    connection.evict(
      pressure
        ? `the peer ${stall} for a tenth of ${timeout}, while other connections were blocked by ${formatLimit(limits, pressure)}`
        : `the peer ${stall} for ${timeout}`,
    );
  }
}
