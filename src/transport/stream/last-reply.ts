import type { Intake } from "../../ics/common/transport.ts";
import type { Connection } from "./connection.ts";

/**
 * True if the source has no other call that could be answered in this tick. The current reply is then flushed
 * immediately, which saves the `process.nextTick` that would batch it.
 */
export function isLastReply({ connection, intake }: { connection: Connection; intake: Intake }): boolean {
  return !connection.reader.hasMoreInput && !intake.hasOtherCalls;
}
