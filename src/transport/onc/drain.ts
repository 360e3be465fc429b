import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";
import type { Intake } from "../../ics/common/transport.ts";
import type { Connection } from "../stream/connection.ts";

/** ONC RPC has no shutdown message, so a client that is never idle is served for at most this long. */
const GRACE_MS = 1000;
const POLL_MS = 10;

/**
 * Serves a client until it is idle or `GRACE_MS` expires, then rejects its new RPCs. Resolves when all its
 * calls have completed. Time that `connection` spends waiting for memory does not count towards `GRACE_MS`.
 */
export async function drainClient(intake: Intake, connection?: Connection): Promise<void> {
  // Wait one event loop iteration, so that calls already in the socket buffer are read.
  await nextTurn();
  let servedMs = 0;
  const timer = setInterval(() => {
    if (!connection?.isWaitingForMemory) servedMs += POLL_MS;
    if (servedMs < GRACE_MS) return;
    clearInterval(timer);
    intake.rejectNewRpcs();
  }, POLL_MS).unref();
  await intake.waitUntilIdle();
  while (
    connection &&
    (connection.isWaitingForMemory || connection.reader.isInsideRecord) &&
    servedMs < GRACE_MS
  ) {
    await sleep(POLL_MS);
    await intake.waitUntilIdle();
  }
  clearInterval(timer);
  intake.rejectNewRpcs();
}
