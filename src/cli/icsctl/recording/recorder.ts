import { createView } from "../../../../xdr/bytes.ts";
import { flattenWriter } from "../../../ics/common/flatten-writer.ts";
import { SliceCopier } from "../../../ics/common/slice-copier.ts";
import type { CallTap } from "../../../ics/server/call-tap.ts";
import { CallOrderBuffer, type CallOrderLimits } from "./call-order.ts";
import { formatRecordedCall } from "./format.ts";
import type { ProcedureTable } from "./procedure-table.ts";
import type { RecordedCall } from "./recorded-call.ts";
import type { RecordingFile } from "./recording-file.ts";

/** The waiting calls are formatted together, so their lines must fit in the file's `maxUnwrittenBytes`. */
const ORDER_LIMITS: CallOrderLimits = { maxCallCount: 65_536, maxBytes: 16 * 2 ** 20 };
/** A gateway releases the arguments of a relayed call, so the node's limits do not bound these copies. */
const MAX_PENDING_BYTES = 256 * 2 ** 20;

const copier = new SliceCopier();

function copyBytes(bytes: Uint8Array, view: DataView, start: number, length: number): Uint8Array {
  const copy = copier.copyBytes(bytes, view, start, length);
  return createView(copy.view, copy.start, length);
}

export interface Recorder {
  readonly tap: CallTap;
  /** Writes the calls that have no outcome yet as `NO_REPLY`. */
  flush(): void;
}

/** Creates the tap that writes each call and its outcome to `file`. */
export function createRecorder(
  file: RecordingFile,
  table: ProcedureTable,
  maxPendingBytes = MAX_PENDING_BYTES,
): Recorder {
  const readyCalls: RecordedCall[] = [];
  let readyBytes = 0;
  const writeReadyCalls = (): void => {
    for (const call of readyCalls.splice(0)) file.appendLine(() => formatRecordedCall(call, table));
    readyBytes = 0;
  };
  // Formatting waits until the replies of this event-loop iteration have been sent.
  const order = new CallOrderBuffer((call) => {
    if (readyCalls.push(call) === 1) setImmediate(writeReadyCalls);
    readyBytes += call.args.length + (call.result?.length ?? 0);
    if (readyBytes > ORDER_LIMITS.maxBytes || readyCalls.length >= ORDER_LIMITS.maxCallCount)
      writeReadyCalls();
  }, ORDER_LIMITS);
  const { timeOrigin } = performance;
  let pendingBytes = 0;
  const tap: CallTap = (header, { bytes, view, start, end }, source) => {
    if (pendingBytes + end - start > maxPendingBytes) {
      file.dropCall(`the arguments of unanswered calls exceed ${maxPendingBytes} bytes`);
      return undefined;
    }
    const startMs = performance.now();
    const args = copyBytes(bytes, view, start, end - start);
    const call: RecordedCall = {
      timeUs: Math.round((timeOrigin + startMs) * 1000),
      client: header.peer.address,
      server: source.localAddress ?? "",
      xid: (source.getXid?.(header.route) ?? header.id) >>> 0,
      program: header.program,
      version: header.version,
      procedure: header.procedure,
      // A handler receives the same object, and may modify it.
      auth: header.auth && { ...header.auth, gids: [...header.auth.gids] },
      args,
      status: "NO_REPLY",
      result: undefined,
      durationMs: undefined,
    };
    const entry = order.add(call);
    pendingBytes += args.length;
    return (outcome) => {
      pendingBytes -= args.length;
      if (outcome) {
        call.durationMs = performance.now() - startMs;
        if ("code" in outcome) {
          const { code, low, high, authStatus } = outcome;
          Object.assign(call, { status: code, low, high, authStatus });
        } else {
          call.status = "SUCCESS";
          call.result =
            outcome.borrowed.length > 0
              ? flattenWriter(outcome)
              : copyBytes(outcome.bytes, outcome.view, 0, outcome.pos);
        }
      }
      order.complete(entry);
    };
  };
  return {
    tap,
    flush() {
      order.flush();
      writeReadyCalls();
    },
  };
}
