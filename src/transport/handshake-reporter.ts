import type { TransportContext } from "../ics/common/transport.ts";
import { getMonotonicMs } from "../util/clock.ts";
import { escapeControlCharacters } from "../util/text.ts";

/** `from`: the peer connected to this node. `to`: this node connected to the peer. */
type Direction = "from" | "to";

const INTERVAL_MS = 10_000;
const MAX_REPORTS_PER_INTERVAL = 10;

interface ReportHistory {
  intervalEndsAt: number;
  readonly reportedKeys: Set<string>;
  suppressedCount: number;
}

/** Each direction has its own quota, so that inbound connections cannot suppress the reports of outbound ones. */
const histories: Record<Direction, WeakMap<TransportContext, ReportHistory>> = {
  from: new WeakMap(),
  to: new WeakMap(),
};

/**
 * Emits a `fault` with the subject `handshake from ADDRESS` or `handshake to ADDRESS`. Each `INTERVAL_MS`, a node
 * reports one peer and cause once, and at most `MAX_REPORTS_PER_INTERVAL` per direction. The next report counts the rest.
 */
export function reportRejectedHandshake(
  context: TransportContext,
  direction: Direction,
  address: string,
  cause: string,
): void {
  const history = histories[direction].get(context) ?? {
    intervalEndsAt: -Infinity,
    reportedKeys: new Set(),
    suppressedCount: 0,
  };
  histories[direction].set(context, history);
  const time = getMonotonicMs();
  if (time >= history.intervalEndsAt) {
    history.intervalEndsAt = time + INTERVAL_MS;
    history.reportedKeys.clear();
  }
  // A client's source port differs for each attempt.
  const key = `${direction === "from" ? address.replace(/:\d+$/, "") : address} ${cause}`;
  if (history.reportedKeys.has(key) || history.reportedKeys.size >= MAX_REPORTS_PER_INTERVAL) {
    history.suppressedCount++;
    return;
  }
  history.reportedKeys.add(key);
  const note =
    history.suppressedCount > 0 ? ` (${history.suppressedCount} earlier failure(s) not reported)` : "";
  history.suppressedCount = 0;
  context.events.reportFault(`handshake ${direction} ${address}`, escapeControlCharacters(cause) + note);
}

/** Returns the reason in the message of an OpenSSL error, without its codes and source location. */
export function findTlsReason(message: string): string | undefined {
  return /SSL routines:[^:]*:([^:]+)/.exec(message)?.[1];
}
