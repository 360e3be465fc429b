/** Credit-based flow control for both sides of one call channel. Performs no I/O. */
import type { flow } from "./wire.gen.ts";

/** The sender's remaining credit, and its counts of unacknowledged one-way messages. */
export class SendWindow {
  /** One-way messages that the receiver has not yet reported as received. */
  unreceivedCount = 0;
  /** One-way messages that the receiver has not yet reported as started. */
  unstartedCount = 0;
  private availableCallCount: number;
  private availableBytes: number;
  private isThrottled = false;

  constructor(availableCallCount: number, availableBytes: number) {
    this.availableCallCount = availableCallCount;
    this.availableBytes = availableBytes;
  }

  /**
   * True if a call may be sent. One call may exceed `availableBytes`, so that a call larger than the window can
   * be sent.
   */
  get isOpen(): boolean {
    return this.availableCallCount > 0 && this.availableBytes > 0 && !this.isThrottled;
  }

  consumeCredit(availableBytes: number, oneway: boolean): void {
    this.availableCallCount--;
    this.availableBytes -= availableBytes;
    if (!oneway) return;
    this.unreceivedCount++;
    this.unstartedCount++;
  }

  addCredit(report: flow): void {
    this.availableCallCount += report.calls;
    this.availableBytes += report.bytes;
    this.unreceivedCount -= report.messages_received;
    this.unstartedCount -= report.messages_started;
    this.isThrottled = report.throttled;
  }
}

/** The receiver's counts since its last flow report. */
export class ReceiveWindow {
  isThrottled = false;
  private callCount = 0;
  private bytes = 0;
  private receivedCount = 0;
  private startedCount = 0;
  private readonly windowCalls: number;
  private readonly windowBytes: number;

  constructor(callCount: number, bytes: number) {
    this.windowCalls = callCount;
    this.windowBytes = bytes;
  }

  /** True if a quarter of the window's credit is unreported, so that the sender may soon block. */
  get isReportUrgent(): boolean {
    return this.callCount * 4 >= this.windowCalls || this.bytes * 4 >= this.windowBytes;
  }

  /** True if a one-way message was received or started since the last report. */
  get hasUnreportedMessages(): boolean {
    return this.receivedCount > 0 || this.startedCount > 0;
  }

  countReceivedMessage(): void {
    this.receivedCount++;
  }

  countDequeuedCall(bytes: number, oneway: boolean): void {
    this.callCount++;
    this.bytes += bytes;
    if (oneway) this.startedCount++;
  }

  takeReport(): flow {
    const { callCount, bytes, receivedCount, startedCount, isThrottled } = this;
    this.callCount = this.bytes = this.receivedCount = this.startedCount = 0;
    return {
      calls: callCount,
      bytes,
      messages_received: receivedCount,
      messages_started: startedCount,
      throttled: isThrottled,
    };
  }
}
