/**
 * Record marking (RFC 5531, section 11) for captured streams. Unlike a transport's `RecordReader`, it tolerates
 * missing bytes, searches for a record boundary, and can discard bodies.
 */
import type { Slice } from "../../../ics/common/transport.ts";
import { createDataView, LAST_FRAGMENT } from "../../../transport/stream/record-reader.ts";
import type { StreamSink } from "./packets/index.ts";

/** The prefix of a record that is always retained. It is larger than any ONC RPC or ICS header. */
export const HEAD_BYTES = 1024;
/** The limit on the buffers of all incomplete records, and so on one record. */
export const MAX_BUFFERED_BYTES = 256 * 1024 * 1024;
const NO_BYTES = new Uint8Array(0);

/** The retained prefix of a record or datagram. Its bytes are valid only during a callback. */
export interface CapturedMessage extends Slice {
  /** The message's declared size, including bytes that were not retained. */
  readonly totalBytes: number;
  /** Why the body is incomplete, if it is. */
  readonly damage: string | undefined;
  readonly timeUs: number;
}

export const MISSING_BYTES = "bytes missing from the capture";

/** State that all streams of a capture share. */
export interface BodyBudget {
  /** If false, only `HEAD_BYTES` of each record are retained. */
  readonly keepsBodies: boolean;
  bufferedBytes: number;
}

export interface RecordHandler {
  /** Whether a record mark is at `offset`. Returns undefined if that depends on bytes after the view's end. */
  isRecordStart(view: DataView, offset: number, isSegmentStart: boolean): boolean | undefined;
  /** Whether a record that starts with these `HEAD_BYTES` should be buffered. */
  isValidHead(view: DataView): boolean;
  /** Returns false if the record is malformed. */
  onRecord(record: CapturedMessage): boolean;
  /** Called when the bytes after `mark` are no record. Returns false to ignore the rest of the stream. */
  onInvalidRecord(mark: number): boolean;
  onSkippedBytes(byteCount: number): void;
  onEnd(): void;
}

export function getFragmentBytes(mark: number): number {
  return mark & ~LAST_FRAGMENT;
}

export function createMessage(
  bytes: Uint8Array,
  timeUs: number,
  view = createDataView(bytes),
  start = 0,
  end = bytes.length,
  totalBytes = end - start,
  damage?: string,
): CapturedMessage {
  return { bytes, view, start, end, retainable: false, totalBytes, damage, timeUs };
}

export class RecordSplitter implements StreamSink {
  private state: "synchronized" | "searching" | "ignoring";
  private readonly handler: RecordHandler;
  private readonly budget: BodyBudget;
  /** While searching: the end of the last segment, from the first offset that may still start a record. */
  private undecidedBytes: Uint8Array = NO_BYTES;
  private buffer: Uint8Array = NO_BYTES;
  private retainedBytes = 0;
  private totalBytes = 0;
  private damage: string | undefined;
  private mark = 0;
  private markBytes = 0;
  /** The number of bytes of the current fragment not yet seen. */
  private remainingBytes = 0;
  private timeUs = 0;

  constructor(handler: RecordHandler, budget: BodyBudget, isFromStart: boolean) {
    this.handler = handler;
    this.budget = budget;
    this.state = isFromStart ? "synchronized" : "searching";
  }

  onData(segment: Uint8Array, timeUs: number): void {
    if (this.state === "ignoring") return;
    this.timeUs = timeUs;
    const segmentStart = this.undecidedBytes.length;
    const bytes = segmentStart > 0 ? Buffer.concat([this.undecidedBytes, segment]) : segment;
    const view = createDataView(bytes);
    this.undecidedBytes = NO_BYTES;
    let offset = 0;
    while (offset < bytes.length) {
      if (this.state === "searching") offset = this.findRecordStart(bytes, view, offset, segmentStart);
      else if (this.state !== "synchronized") return;
      else if (this.remainingBytes === 0) offset = this.readMark(bytes, view, offset);
      else offset = this.readFragment(bytes, offset);
    }
  }

  onGap(missingBytes: number): void {
    if (this.state === "ignoring") return;
    if (missingBytes > this.remainingBytes) {
      this.abortRecord();
      return;
    }
    this.damage ??= MISSING_BYTES;
    this.advanceFragment(missingBytes);
  }

  onEnd(): void {
    if (this.state !== "ignoring") this.abortRecord();
    this.state = "ignoring";
    this.handler.onEnd();
  }

  private findRecordStart(bytes: Uint8Array, view: DataView, start: number, segmentStart: number): number {
    let offset = start;
    let isFound: boolean | undefined = false;
    while (offset < bytes.length) {
      isFound = this.handler.isRecordStart(view, offset, offset === segmentStart);
      if (isFound !== false) break;
      offset++;
    }
    this.handler.onSkippedBytes(offset - start);
    if (isFound) {
      this.state = "synchronized";
      return offset;
    }
    this.undecidedBytes = Buffer.copyBytesFrom(bytes, offset);
    return bytes.length;
  }

  private readMark(bytes: Uint8Array, view: DataView, start: number): number {
    let offset = start;
    if (this.markBytes === 0 && offset + 4 <= bytes.length) {
      this.mark = view.getInt32(offset);
      offset += 4;
    } else {
      this.mark = (this.mark << 8) | bytes[offset++];
      this.markBytes = (this.markBytes + 1) % 4;
      if (this.markBytes > 0) return offset;
    }
    const length = getFragmentBytes(this.mark);
    if (length > MAX_BUFFERED_BYTES) {
      this.rejectRecord(this.totalBytes + 4);
    } else if (this.mark < 0 && this.totalBytes === 0 && offset + length <= bytes.length) {
      if (this.handler.onRecord(createMessage(bytes, this.timeUs, view, offset, offset + length)))
        return offset + length;
      this.rejectRecord(4);
    } else {
      this.totalBytes += length;
      this.remainingBytes = length;
      this.advanceFragment(0);
    }
    return offset;
  }

  private readFragment(bytes: Uint8Array, offset: number): number {
    const headRoom = HEAD_BYTES - this.retainedBytes;
    const isHead = headRoom > 0 && !this.damage;
    const count = Math.min(this.remainingBytes, bytes.length - offset, isHead ? headRoom : Infinity);
    if (isHead || (this.budget.keepsBodies && !this.damage))
      this.retainBytes(bytes.subarray(offset, offset + count));
    if (isHead && count === headRoom && !this.handler.isValidHead(createDataView(this.buffer)))
      this.rejectRecord(HEAD_BYTES + 4);
    else this.advanceFragment(count);
    return offset + count;
  }

  private retainBytes(bytes: Uint8Array): void {
    const requiredBytes = this.retainedBytes + bytes.length;
    if (requiredBytes > this.buffer.length) {
      const maxBytes = this.mark < 0 ? this.totalBytes : Infinity;
      const capacity = requiredBytes <= HEAD_BYTES ? HEAD_BYTES : Math.min(4 * requiredBytes, maxBytes);
      const addedBytes = capacity - this.buffer.length;
      if (capacity > HEAD_BYTES && this.budget.bufferedBytes + addedBytes > MAX_BUFFERED_BYTES) {
        this.damage = `a body over the limit of ${MAX_BUFFERED_BYTES} bytes for incomplete records`;
        return;
      }
      this.budget.bufferedBytes += addedBytes;
      const buffer = Buffer.allocUnsafe(capacity);
      buffer.set(this.buffer.subarray(0, this.retainedBytes));
      this.buffer = buffer;
    }
    this.buffer.set(bytes, this.retainedBytes);
    this.retainedBytes = requiredBytes;
  }

  private advanceFragment(byteCount: number): void {
    this.remainingBytes -= byteCount;
    if (this.remainingBytes === 0 && this.mark < 0) this.deliverRecord();
  }

  private deliverRecord(): void {
    const { retainedBytes, totalBytes, damage, timeUs } = this;
    const bytes = this.buffer.subarray(0, retainedBytes);
    const record = createMessage(bytes, timeUs, undefined, 0, retainedBytes, totalBytes, damage);
    if (!this.handler.onRecord(record)) {
      // A header that a gap has cut is no evidence against the record marks.
      if (damage) this.handler.onSkippedBytes(retainedBytes + 4);
      else this.rejectRecord(retainedBytes + 4);
    }
    this.resetRecord();
  }

  /** Delivers the retained part of the current record, and starts to search for the next one. */
  private abortRecord(): void {
    this.handler.onSkippedBytes(this.undecidedBytes.length + this.markBytes);
    this.undecidedBytes = NO_BYTES;
    this.damage ??= MISSING_BYTES;
    if (this.totalBytes > 0) this.deliverRecord();
    this.resetRecord();
    this.state = "searching";
  }

  private rejectRecord(skippedBytes: number): void {
    this.handler.onSkippedBytes(skippedBytes);
    this.state = this.handler.onInvalidRecord(this.mark) ? "searching" : "ignoring";
    this.resetRecord();
  }

  private resetRecord(): void {
    this.budget.bufferedBytes -= this.buffer.length;
    this.buffer = NO_BYTES;
    this.retainedBytes = this.totalBytes = this.remainingBytes = this.markBytes = 0;
    this.damage = undefined;
  }
}
