import { createHash } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import { Reader, Writer, XdrError } from "../../../../xdr/index.ts";
import type { Failure } from "../../../ics/common/errors.ts";
import type { Procedure } from "../../../ics/common/service.ts";
import { snapshotArguments } from "../../../ics/common/snapshot.ts";
import type { RecordedCall } from "../recording/recorded-call.ts";

/** The heap size of a key, its queue and one reply, without the result's bytes. */
const ENTRY_BYTES = 512;

/** An encoded result, an error reply, or null for a call that got no reply. */
export type RecordedReply = Uint8Array | Failure | null;

/** The fields that a call is matched by. */
export type CallIdentity = Pick<RecordedCall, "program" | "version" | "procedure" | "args">;

/** A run of equal replies to equal calls. */
interface ReplyRun {
  readonly reply: RecordedReply;
  count: number;
}

/**
 * Returns the key of `call`, and whether `procedure` can decode its arguments. Those that it can are encoded again,
 * since clients differ in the padding of equal values.
 */
export function createCallKey(
  call: CallIdentity,
  procedure: Procedure | undefined,
): { key: string; isDecodable: boolean } {
  const { args } = call;
  const hash = createHash("sha256").update(`${call.program} ${call.version} ${call.procedure} `);
  const reader = new Reader({ tolerant: true });
  reader.open(args, new DataView(args.buffer, args.byteOffset, args.length), 0, args.length, false);
  try {
    if (procedure)
      hash.update(snapshotArguments(procedure, procedure.decodeArgs({ args: reader, result: new Writer() })));
    return { key: hash.update(reader.readRemaining()).digest("base64"), isDecodable: true };
  } catch (error) {
    if (!(error instanceof XdrError)) throw error;
    return { key: hash.update(args).digest("base64"), isDecodable: false };
  }
}

function toReply({ status, result, low, high, authStatus }: RecordedCall): RecordedReply {
  if (status === "NO_REPLY") return null;
  // The copy releases any larger buffer of which `result` is a view.
  if (status === "SUCCESS") return new Uint8Array(result ?? []);
  const mayHaveRun = ["SYSTEM_ERR", "GARBAGE_REPLY", "TIMEOUT", "CANCELLED", "NODE_DOWN"].includes(status);
  return { code: status, mayHaveRun, low, high, authStatus };
}

/** The replies of a recording, by the key of their calls. */
export class ReplyIndex {
  /** An estimate of the memory in use. */
  byteCount = 0;
  private readonly queues = new Map<string, { readonly runs: ReplyRun[]; nextIndex: number }>();

  add(key: string, call: RecordedCall): void {
    const reply = toReply(call);
    const queue = this.queues.get(key);
    const lastRun = queue?.runs.at(-1);
    if (lastRun && isDeepStrictEqual(lastRun.reply, reply)) {
      lastRun.count++;
      return;
    }
    if (queue) queue.runs.push({ reply, count: 1 });
    else this.queues.set(key, { runs: [{ reply, count: 1 }], nextIndex: 0 });
    this.byteCount += ENTRY_BYTES + (call.result?.length ?? 0);
  }

  /** Returns the replies for `key` in recorded order, and then the last again. Undefined if there is none. */
  takeReply(key: string): RecordedReply | undefined {
    const queue = this.queues.get(key);
    if (!queue) return undefined;
    const run = queue.runs[queue.nextIndex];
    if (queue.nextIndex < queue.runs.length - 1 && --run.count === 0) queue.nextIndex++;
    return run.reply;
  }
}
