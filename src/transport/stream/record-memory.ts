import type { Limits } from "../../ics/common/limits.ts";
import type { NodeUsage } from "../../ics/common/usage.ts";

/** A connection that reassembles records. */
export interface RecordHolder {
  /**
   * The priority of the connection's calls, or `REPLY_CLASS`. Holders of different classes never wait for one
   * another, since completing a record of one class may depend on a record of another.
   */
  readonly recordClass: number;
  /** Resumes reading after `tryAllocate` returned false. */
  retry(): void;
}

export const REPLY_CLASS = -1;
/** Records of up to this size may use all of `maxPartialBytes`. */
export const SMALL_BUFFER_BYTES = 64 * 1024;

/**
 * Allocates `limits.maxPartialBytes` among a node's connections. Performs no I/O. If every holder waited for a
 * larger buffer, they would deadlock, so one holder of each class at a time is exempt from the limit until its
 * record is complete.
 */
export class RecordMemory {
  /** The holders that wait for a buffer, oldest first, with the expected size of each one's record. */
  readonly waitingHolders = new Map<RecordHolder, number>();
  private readonly limits: Limits;
  private readonly usage: NodeUsage;
  private readonly buffers = new Map<RecordHolder, number>();
  private readonly exemptHolders = new Map<number, RecordHolder>();
  private isRetryScheduled = false;
  private isNewestFirst = false;

  constructor(limits: Limits, usage: NodeUsage) {
    this.limits = limits;
    this.usage = usage;
  }

  /** Grows the allocation of `holder` to `bufferBytes`. After a false result, `holder.retry` is called later. */
  tryAllocate(holder: RecordHolder, bufferBytes: number, expectedBytes: number): boolean {
    const growthBytes = bufferBytes - (this.buffers.get(holder) ?? 0);
    const exemptHolder = this.exemptHolders.get(holder.recordClass);
    if (exemptHolder !== holder && this.getLimitedBytes() + growthBytes > this.getThreshold(expectedBytes)) {
      if (exemptHolder) {
        this.waitingHolders.set(holder, expectedBytes);
        return false;
      }
      this.exemptHolders.set(holder.recordClass, holder);
      // Alternating oldest-first and newest-first avoids starvation, and lets a new connection bypass stalled ones.
      this.isNewestFirst = !this.isNewestFirst;
    }
    this.waitingHolders.delete(holder);
    this.buffers.set(holder, bufferBytes);
    this.usage.partialBytes += growthBytes;
    return true;
  }

  /** Frees the allocation of `holder`, after its record was delivered or discarded. */
  release(holder: RecordHolder): void {
    this.waitingHolders.delete(holder);
    const bufferBytes = this.buffers.get(holder);
    if (bufferBytes === undefined) return;
    this.buffers.delete(holder);
    this.usage.partialBytes -= bufferBytes;
    // The class changes if a client's connection starts to receive calls during a record.
    for (const [recordClass, exemptHolder] of this.exemptHolders)
      if (exemptHolder === holder) this.exemptHolders.delete(recordClass);
    if (this.waitingHolders.size === 0 || this.isRetryScheduled) return;
    this.isRetryScheduled = true;
    process.nextTick(this.retryWaitingHolders);
  }

  private getLimitedBytes(): number {
    let bytes = this.usage.partialBytes;
    for (const holder of this.exemptHolders.values()) bytes -= this.buffers.get(holder) ?? 0;
    return bytes;
  }

  /** Larger records have a lower threshold, so that stalled large records do not block small ones. */
  private getThreshold(expectedBytes: number): number {
    const { maxPartialBytes } = this.limits;
    if (expectedBytes <= SMALL_BUFFER_BYTES) return maxPartialBytes;
    return maxPartialBytes * (expectedBytes <= maxPartialBytes / 32 ? 7 / 8 : 3 / 4);
  }

  private readonly retryWaitingHolders = (): void => {
    this.isRetryScheduled = false;
    const holders = [...this.waitingHolders.keys()];
    for (const holder of this.isNewestFirst ? holders.reverse() : holders) holder.retry();
  };
}
