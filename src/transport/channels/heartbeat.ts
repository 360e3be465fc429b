import type { Connection } from "../stream/connection.ts";

/** A peer that sends nothing for this many heartbeat intervals is considered down. */
export const MAX_MISSED_HEARTBEATS = 5;

/**
 * Counts the consecutive heartbeat intervals in which a session received no data. Timer ticks are counted
 * instead of elapsed time, so that a stall of the local event loop counts as one interval, whatever its length.
 */
export class MissedHeartbeatCounter {
  private missedCount = 0;

  /** Call once per interval. Clears each connection's `hasReceivedData`, and returns the updated count. */
  countInterval(connections: Iterable<Connection>): number {
    this.missedCount++;
    for (const connection of connections) {
      if (connection.hasReceivedData) this.missedCount = 0;
      connection.hasReceivedData = false;
    }
    return this.missedCount;
  }

  reset(): void {
    this.missedCount = 0;
  }
}
