/** Matches captured replies to calls, and detects resends, for every transport. */
import type { Failure } from "../../../ics/common/errors.ts";
import type { RecordedCall } from "../recording/recorded-call.ts";
import { type Entry, ExpiringTable, MAX_ENTRY_COUNT, MAX_TABLE_BYTES } from "./expiring-table.ts";
import { type BodyProtection, unwrapIntegrityBody } from "./gss-bodies.ts";
import type { SkipCounters } from "./packets/index.ts";

/** How long a call waits for its reply after it was last sent. NFS over TCP resends after 60 s. */
const REPLY_TIMEOUT_US = 300e6;
/** How long after its reply an identical call is a resend. libtirpc's stubs resend for 25 s. */
const RESEND_WINDOW_US = 30e6;
/** How far a reply's time may precede its call's, in a capture that is merged or out of order. */
const MAX_REORDER_US = 1e6;
const MAX_CALLS_PER_XID = 1024;
const SWEEP_INTERVAL_US = 1e6;
/** Without bodies, a record's retained prefix has at least this much of its arguments. */
const COMPARED_PREFIX_BYTES = 128;
export const NO_BODY: Uint8Array = new Uint8Array(0);

/** Receives each call once. */
export interface CallConsumer {
  /** If false, `args` and `result` are empty, and calls whose bodies cannot be decoded are included. */
  readonly keepsBodies: boolean;
  /** Returns a function to call once, when `call` has its outcome. */
  addCall(call: RecordedCall): () => void;
}

/** A body, or the prefix of it that was retained. `bytes` is valid only during a callback. */
export interface CapturedBody {
  readonly bytes: Uint8Array;
  readonly totalBytes: number;
  readonly damage: string | undefined;
}

export interface CapturedCall {
  /** The header's fields, with no `args` yet. */
  readonly call: RecordedCall;
  readonly body: CapturedBody;
  readonly protection: BodyProtection;
  /** The xid, and the two ends or the session. */
  readonly key: string;
  /** For UDP, where another address may reply: the xid and the client. */
  readonly clientKey: string | undefined;
  /** For ONC RPC over TCP: the identity of the connection. */
  readonly connection?: object | undefined;
  readonly isOneway: boolean;
}

export interface CapturedReply {
  readonly timeUs: number;
  readonly body: CapturedBody;
  readonly failure: Failure | undefined;
}

interface CallEntry extends Entry {
  readonly key: string;
  readonly clientKey: string | undefined;
  readonly connection: object | undefined;
  /** Later calls with this xid on this connection, in the order in which they get replies. `byteCount` includes theirs. */
  queuedEntries?: CallEntry[] | undefined;
  readonly checksum: number;
  readonly protection: BodyProtection;
  /** Both are undefined once the call is complete, and for a call that the consumer did not get. */
  call: RecordedCall | undefined;
  onComplete: (() => void) | undefined;
}

/** FNV-1a by words, over the numbers and arguments. A resend may have a new credential, so that is left out. */
function computeChecksum(call: RecordedCall, args: Uint8Array, totalBytes: number): number {
  const mixWord = (hash: number, word: number): number => Math.imul(hash ^ word, 0x0100_0193);
  let hash = mixWord(mixWord(mixWord(mixWord(1, call.program), call.version), call.procedure), totalBytes);
  for (let index = 0; index < args.length; index += 4)
    hash = mixWord(
      hash,
      args[index] | (args[index + 1] << 8) | (args[index + 2] << 16) | (args[index + 3] << 24),
    );
  return hash;
}

function unwrapBody(body: CapturedBody, protection: BodyProtection): Uint8Array | undefined {
  return protection.hasIntegrity ? unwrapIntegrityBody(body.bytes, body.totalBytes) : body.bytes;
}

export class CallMatcher {
  private readonly consumer: CallConsumer;
  readonly counters: SkipCounters;
  private readonly byClientKey = new Map<string, CallEntry>();
  private sweepTimeUs = 0;
  private readonly pending = new ExpiringTable<CallEntry>(REPLY_TIMEOUT_US, (entry, isEvicted) => {
    if (isEvicted)
      this.counters.add(
        `calls set to NO_REPLY at the limit of ${MAX_ENTRY_COUNT} pending calls or ${MAX_TABLE_BYTES} bytes`,
      );
    this.discardEntry(entry);
  });
  private readonly answered = new ExpiringTable<CallEntry>(RESEND_WINDOW_US, (entry) =>
    this.discardEntry(entry),
  );
  /** A call can follow its reply, when TCP reassembly waits for a segment of it. */
  private readonly earlyReplies = new ExpiringTable<CapturedReply & Entry>(RESEND_WINDOW_US, () =>
    this.countUnmatchedReply(),
  );

  constructor(consumer: CallConsumer, counters: SkipCounters) {
    this.consumer = consumer;
    this.counters = counters;
  }

  hasCall(key: string): boolean {
    return this.pending.entries.has(key) || this.answered.entries.has(key);
  }

  addCall({ call, body, protection, key, clientKey, connection, isOneway }: CapturedCall): void {
    const { timeUs } = call;
    const { keepsBodies } = this.consumer;
    this.advanceTime(timeUs);
    const args = unwrapBody(body, protection);
    const comparedArgs = keepsBodies ? args : args?.subarray(0, COMPARED_PREFIX_BYTES);
    const checksum = computeChecksum(call, comparedArgs ?? NO_BODY, body.totalBytes);
    const queueHead = connection && this.findQueueHead(key, checksum, connection);
    if (!queueHead && this.handleResend(key, checksum, timeUs, connection)) return;

    let skipReason = protection.skipReason ?? (body.damage && `calls with ${body.damage}`);
    if (!args) skipReason ??= "calls with a malformed RPCSEC_GSS integrity body";
    if (skipReason) this.counters.add(skipReason);
    else if (keepsBodies && args) call.args = new Uint8Array(args);
    const onComplete = skipReason && keepsBodies ? undefined : this.consumer.addCall(call);
    if (isOneway) {
      onComplete?.();
      return;
    }
    const byteCount = call.args.length;
    const entry = {
      key,
      clientKey,
      connection,
      checksum,
      protection,
      timeUs,
      byteCount,
      call: onComplete && call,
      onComplete,
    };
    if (queueHead) {
      this.pending.removeEntry(key);
      queueHead.queuedEntries ??= [];
      queueHead.queuedEntries.push(entry);
      queueHead.byteCount += byteCount;
      queueHead.timeUs = timeUs;
      this.pending.addEntry(key, queueHead);
      return;
    }
    if (clientKey) this.byClientKey.set(clientKey, entry);
    const reply = this.earlyReplies.removeEntry(key);
    if (reply && reply.timeUs > timeUs - MAX_REORDER_US) {
      this.applyReply(entry, reply);
      return;
    }
    if (reply) this.countUnmatchedReply();
    this.pending.addEntry(key, entry);
  }

  addReply(key: string, clientKey: string | undefined, reply: CapturedReply): void {
    this.advanceTime(reply.timeUs);
    const callKey = clientKey && !this.hasCall(key) ? (this.byClientKey.get(clientKey)?.key ?? key) : key;
    const entry = this.pending.removeEntry(callKey);
    if (entry) {
      this.applyReply(entry, reply);
    } else if (this.answered.entries.has(callKey) || this.earlyReplies.entries.has(key)) {
      this.counters.add("further replies to one call (duplicates, or replies to a broadcast)");
    } else {
      const bytes = this.consumer.keepsBodies ? new Uint8Array(reply.body.bytes) : NO_BODY;
      this.earlyReplies.addEntry(key, { ...reply, body: { ...reply.body, bytes }, byteCount: bytes.length });
    }
  }

  /** Expires what is too old at the capture time `timeUs`. `Infinity` completes every call. */
  advanceTime(timeUs: number): void {
    if (Math.abs(timeUs - this.sweepTimeUs) < SWEEP_INTERVAL_US) return;
    this.sweepTimeUs = timeUs;
    for (const table of [this.pending, this.answered, this.earlyReplies]) table.expireEntries(timeUs);
  }

  /** Returns the unanswered call that a pipelined call with the same xid and other arguments must wait for. */
  private findQueueHead(key: string, checksum: number, connection: object): CallEntry | undefined {
    const entry = this.pending.entries.get(key);
    if (entry?.connection !== connection) return undefined;
    const queuedCount = entry.queuedEntries?.length ?? 0;
    const isResend = queuedCount === 0 && entry.checksum === checksum;
    return isResend || queuedCount + 1 >= MAX_CALLS_PER_XID ? undefined : entry;
  }

  /** Returns true for a resend. Otherwise discards any earlier call with the same key. */
  private handleResend(
    key: string,
    checksum: number,
    timeUs: number,
    connection: object | undefined,
  ): boolean {
    const pendingEntry = this.pending.removeEntry(key);
    const entry = pendingEntry ?? this.answered.removeEntry(key);
    if (!entry) return false;
    // TCP does not lose a reply while its connection lasts, so a client has no reason to resend after it.
    const isReplyDelivered = connection !== undefined && entry.connection === connection;
    if (
      entry.checksum !== checksum ||
      (!pendingEntry && (isReplyDelivered || Math.abs(timeUs - entry.timeUs) > RESEND_WINDOW_US))
    ) {
      this.discardEntry(entry);
      return false;
    }
    this.counters.add("resends of a call");
    if (pendingEntry) entry.timeUs = timeUs;
    (pendingEntry ? this.pending : this.answered).addEntry(key, entry);
    return true;
  }

  private applyReply(entry: CallEntry, { timeUs, body, failure }: CapturedReply): void {
    const { call } = entry;
    const { keepsBodies } = this.consumer;
    if (body.damage) this.counters.add(`replies with ${body.damage}`);
    if (call) {
      if (failure) {
        call.status = failure.code;
        call.low = failure.low;
        call.high = failure.high;
        call.authStatus = failure.authStatus;
      } else if (!keepsBodies) {
        call.status = "SUCCESS";
        call.result = NO_BODY;
      } else if (!body.damage) {
        this.setResult(call, unwrapBody(body, entry.protection));
      }
      if (call.status !== "NO_REPLY") call.durationMs = Math.max(0, timeUs - call.timeUs) / 1000;
    }
    const queuedBytes = entry.byteCount - (call?.args.length ?? 0);
    this.completeCall(entry);
    const nextEntry = entry.queuedEntries?.shift();
    if (nextEntry) {
      nextEntry.queuedEntries = entry.queuedEntries;
      nextEntry.byteCount = queuedBytes;
      nextEntry.timeUs = timeUs;
      this.pending.addEntry(entry.key, nextEntry);
      return;
    }
    entry.timeUs = timeUs;
    entry.byteCount = 0;
    this.answered.addEntry(entry.key, entry);
  }

  private setResult(call: RecordedCall, result: Uint8Array | undefined): void {
    if (result) {
      call.status = "SUCCESS";
      call.result = new Uint8Array(result);
    } else {
      this.counters.add("replies with a malformed RPCSEC_GSS integrity body");
    }
  }

  private completeCall(entry: CallEntry): void {
    entry.onComplete?.();
    entry.call = entry.onComplete = undefined;
  }

  private discardEntry(entry: CallEntry): void {
    this.completeCall(entry);
    for (const queuedEntry of entry.queuedEntries ?? []) this.completeCall(queuedEntry);
    if (entry.clientKey && this.byClientKey.get(entry.clientKey) === entry)
      this.byClientKey.delete(entry.clientKey);
  }

  private countUnmatchedReply(): void {
    this.counters.add("replies with no call");
  }
}
