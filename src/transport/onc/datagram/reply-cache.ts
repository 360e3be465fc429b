import { computeCallDigest } from "./call-digest.ts";
import { CallHistory } from "./call-history.ts";
import { ReplyStore } from "./reply-store.ts";

/** A call is retained for up to 75 s, so this capacity sustains 111,000 calls a second. */
export const MAX_CACHED_CALLS = 2 ** 23;

export interface CallKey {
  readonly clientAddress: string;
  readonly digest: string;
  readonly isIdempotent: boolean;
}

/** `identity` has the fields that a resend shares with the first transmission, and with no other call of the client. */
export function createCallKey(
  clientAddress: string,
  identity: readonly number[],
  isIdempotent: boolean,
): CallKey {
  return { clientAddress, digest: computeCallDigest(clientAddress, identity), isIdempotent };
}

/** The duplicate request cache: prevents a call that is resent over UDP from running twice. Performs no I/O. */
export class ReplyCache {
  /** The digests of running calls. Never evicted: `limits.maxHandles` bounds their number. */
  private readonly running = new Set<string>();
  private readonly history = new CallHistory();
  private readonly store = new ReplyStore();
  private readonly maxCallCount: number;

  constructor(maxCallCount = MAX_CACHED_CALLS) {
    this.maxCallCount = maxCallCount;
  }

  /**
   * Returns the cached reply for `key`, or a status. `evicted`: the call ran, but its reply was evicted.
   * `unanswered`: the call is running, or ended without a reply. `new`: the call is unknown, or is idempotent
   * and its reply was evicted.
   */
  findCall(key: CallKey, time: number): Uint8Array | "new" | "unanswered" | "evicted" {
    if (this.running.has(key.digest)) return "unanswered";
    const hasReplied = this.history.renewCall(key.digest);
    // The history outlives each stored reply, and is much cheaper to search.
    if (hasReplied === undefined && !key.isIdempotent) return "new";
    const reply = this.store.renewReply(key.clientAddress, key.digest, time);
    if (reply) return reply;
    if (hasReplied === undefined) return "new";
    return hasReplied ? "evicted" : "unanswered";
  }

  /** Marks a new call as running. Returns false if the cache is full, in which case the call must not run. */
  startCall({ digest, isIdempotent }: CallKey): boolean {
    if (!isIdempotent && this.history.size + this.running.size >= this.maxCallCount) return false;
    this.running.add(digest);
    return true;
  }

  finishCall({ clientAddress, digest, isIdempotent }: CallKey, time: number, reply?: Uint8Array): void {
    this.running.delete(digest);
    if (!isIdempotent) this.history.addCall(digest, reply !== undefined, time);
    if (reply) this.store.addReply(clientAddress, digest, reply, time);
  }

  removeExpired(time: number): void {
    this.history.removeExpired(time);
    this.store.removeExpired(time);
  }
}
