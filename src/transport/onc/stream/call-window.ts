/** Both are below the defaults of `maxQueuedCalls` and `maxQueuedBytes`, at which a receiver stops reading. */
export const WINDOW_CALL_COUNT = 2048;
export const WINDOW_BYTES = 4 * 1024 * 1024;

interface SentCall {
  readonly xid: number;
  readonly bytes: number;
  readonly oneway: boolean;
}

/**
 * The sent calls that the peer may not have started. A peer starts calls in order, so a reply confirms its own call
 * and every earlier one, and a long-running call does not occupy the window. Performs no I/O.
 */
export class CallWindow {
  /** The number of one-way messages in the window. */
  messageCount = 0;
  private byteCount = 0;
  private readonly calls: SentCall[] = [];

  get isEmpty(): boolean {
    return this.calls.length === 0;
  }

  get isHalfFull(): boolean {
    return 2 * this.calls.length >= WINDOW_CALL_COUNT || 2 * this.byteCount >= WINDOW_BYTES;
  }

  get isFull(): boolean {
    return this.calls.length >= WINDOW_CALL_COUNT || this.byteCount >= WINDOW_BYTES;
  }

  addCall(xid: number, bytes: number, oneway: boolean): void {
    this.calls.push({ xid, bytes, oneway });
    this.byteCount += bytes;
    if (oneway) this.messageCount++;
  }

  /** Removes the calls up to and including `xid`. Ignores an `xid` that is later than every sent call. */
  confirmCalls(xid: number): void {
    const { calls } = this;
    if (calls.length === 0 || ((calls[calls.length - 1].xid - xid) | 0) < 0) return;
    while (calls.length > 0 && ((xid - calls[0].xid) | 0) >= 0) {
      const { bytes, oneway } = calls.shift() as SentCall;
      this.byteCount -= bytes;
      if (oneway) this.messageCount--;
    }
  }
}
