import type { Remote } from "../ics/client/remote.ts";
import type { Source } from "../ics/common/transport.ts";

/** A sender's one-way messages that no reply has acknowledged. */
interface Batch {
  /** The `lossCount` of each remote at the time when the first message of the batch was sent to it. */
  readonly lossCounts: Map<Remote, number>;
  messageCount: number;
  hasFailed: boolean;
}

/** The state of a sender's batch at the time when its next RPC was relayed. */
export interface Checkpoint {
  readonly source: Source;
  readonly batch: Batch;
  readonly messageCount: number;
}

function createBatch(): Batch {
  return { lossCounts: new Map(), messageCount: 0, hasFailed: false };
}

/**
 * A batching client treats a reply as the acknowledgement of all its earlier messages. This class detects
 * when such messages may have been lost between the gateway and one target or group.
 */
export class MessageLossTracker {
  private readonly batches = new WeakMap<Source, Batch>();

  addMessage(source: Source): void {
    this.getBatch(source).messageCount++;
  }

  /** Records that a message from `source` was sent to `remote`. */
  markSent(source: Source, remote: Remote): void {
    this.getBatch(source).lossCounts.getOrInsert(remote, remote.lossCount);
  }

  markFailed(source: Source): void {
    this.getBatch(source).hasFailed = true;
  }

  createCheckpoint(source: Source): Checkpoint | undefined {
    const batch = this.batches.get(source);
    return batch && { source, batch, messageCount: batch.messageCount };
  }

  isIntact({ batch }: Checkpoint): boolean {
    return (
      !batch.hasFailed && batch.lossCounts.entries().every(([remote, count]) => remote.lossCount === count)
    );
  }

  /** Deletes a batch whose outcome was reported to its sender, unless messages were added after the checkpoint. */
  clear({ source, batch, messageCount }: Checkpoint): void {
    if (batch.messageCount === messageCount && this.batches.get(source) === batch)
      this.batches.delete(source);
  }

  private getBatch(source: Source): Batch {
    return this.batches.getOrInsertComputed(source, createBatch);
  }
}
