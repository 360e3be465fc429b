import type { IncomingCall, TransportContext } from "../../../ics/common/transport.ts";

const REPORT_INTERVAL_MS = 1000;
/** Procedure numbers are peer input, so at most this many distinct procedures are counted during startup. */
const MAX_STARTUP_PROCEDURES = 4096;

/** Counts the one-way messages that a UDP listener reads and does not run, and reports them once a second. */
export class DiscardReporter {
  private readonly context: TransportContext;
  private readonly address: string;
  private readonly unreportedByReason = new Map<string, number>();
  private readonly startupCounts = new Map<string, { count: number }>();
  private timer: NodeJS.Timeout | undefined;

  constructor(context: TransportContext, address: string) {
    this.context = context;
    this.address = address;
  }

  /** A `messageCount` of 0 reports the reason alone. */
  addDiscards(messageCount: number, reason: string): void {
    this.context.usage.discardedMessageCount += messageCount;
    this.unreportedByReason.set(reason, (this.unreportedByReason.get(reason) ?? 0) + messageCount);
    if (!this.timer) this.reportPeriodically();
  }

  /** Counts a call discarded during startup. Whether `call` is one-way is known only after `starting` resolves. */
  addStartupDiscard(call: IncomingCall, starting: Promise<void>, reason: string): void {
    const key = `${call.program} ${call.version} ${call.procedure}`;
    if (!this.startupCounts.has(key) && this.startupCounts.size >= MAX_STARTUP_PROCEDURES) return;
    const entry = this.startupCounts.getOrInsert(key, { count: 0 });
    if (entry.count++ > 0) return;
    starting.then(() => {
      this.startupCounts.delete(key);
      if (this.context.findOperation(call).oneway) this.addDiscards(entry.count, reason);
    });
  }

  flushReports(): void {
    for (const [reason, count] of this.unreportedByReason) {
      const discarded = count > 0 ? `${count} one-way message(s)` : "new calls";
      this.context.events.reportFault(
        `listening on ${this.address}`,
        `${discarded} were discarded: ${reason}`,
      );
    }
    this.unreportedByReason.clear();
  }

  private reportPeriodically(): void {
    const isIdle = this.unreportedByReason.size === 0;
    this.timer = isIdle ? undefined : setTimeout(() => this.reportPeriodically(), REPORT_INTERVAL_MS).unref();
    this.flushReports();
  }
}
