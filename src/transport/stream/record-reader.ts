import type { Slice } from "../../ics/common/transport.ts";
import { allocateRecordBuffer } from "./allocate-record-buffer.ts";

export const LAST_FRAGMENT = 0x8000_0000;
/** A buffer is at most this many times the bytes received, whatever length the peer declares. */
const MAX_GROWTH_FACTOR = 32;
/** The retained prefix of an oversized record, which is larger than any header. */
const HEAD_BYTES = 1024;
/** A record that exceeds the limit by more than this is treated as a protocol error instead of being skipped. */
const MAX_SKIPPED_BYTES = 256 * 1024 * 1024;
/** A complete record of up to this size is delivered without calling `canDeliver`. */
const SMALL_RECORD_BYTES = 4096;
const NO_BYTES = new Uint8Array(0);

export function createDataView(bytes: Uint8Array): DataView {
  return new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
}

const NO_VIEW = createDataView(NO_BYTES);

/** Receives the records of a `RecordReader`, and applies back-pressure to it. */
export interface RecordSink {
  /** If true, a record over `maxRecordBytes` is passed to `deliverOversizedRecord`. If false, `push` throws. */
  readonly skipsOversized: boolean;
  deliverRecord(record: Slice): void;
  /** `head` is the start of a record of `recordBytes`, whose other bytes were discarded. */
  deliverOversizedRecord(head: Slice, recordBytes: number): void;
  /** Called before a large record is delivered. A false result suspends the reader. */
  canDeliver(record: Slice): boolean;
  /**
   * Called before the buffer grows to `bufferBytes`, for a record of about `expectedBytes`. A false result
   * suspends the reader.
   */
  tryAllocate(bufferBytes: number, expectedBytes: number): boolean;
}

/** Splits a byte stream into records, using the record marking of RFC 5531, section 11. */
export class RecordReader {
  /** The limit on the sum of a record's fragments. */
  maxRecordBytes: number;
  /** The number of bytes buffered for the current incomplete record. */
  bufferedBytes = 0;
  /** While true, `push` starts no further record. */
  isPaused = false;
  /** True during the delivery of a record that is followed by more bytes in the same chunk. */
  hasMoreInput = false;
  /** The number of records reassembled from several reads or fragments. */
  reassembledCount = 0;
  private isStopped = false;
  private readonly sink: RecordSink;
  private readonly record: Slice = {
    bytes: NO_BYTES,
    view: NO_VIEW,
    start: 0,
    end: 0,
    retainable: false,
    isExclusive: false,
  };
  private recordBuffer: Uint8Array = NO_BYTES;
  /** True if `recordBuffer` holds a complete record that the sink has not accepted. */
  private isComplete = false;
  /** The declared size of an oversized record so far, or 0. */
  private oversizedBytes = 0;
  private mark = 0;
  private markBytes = 0;
  /** The number of bytes of the current fragment not yet received. */
  private missingBytes = 0;
  private previousBytes = 0;

  constructor(maxRecordBytes: number, sink: RecordSink) {
    this.maxRecordBytes = maxRecordBytes;
    this.sink = sink;
  }

  /** The size of the buffer that holds an undelivered record. */
  get bufferBytes(): number {
    return this.recordBuffer.length;
  }

  /** Whether part of a record has been read, and the record has not been delivered. */
  get isInsideRecord(): boolean {
    return !this.isStopped && (this.bufferedBytes > 0 || this.missingBytes > 0 || this.markBytes > 0);
  }

  /**
   * Parses `bytes` up to `end`, and returns the number consumed, which is less than `end` if the reader is
   * paused or suspended by the sink. Throws `RangeError` for an oversized record that cannot be skipped.
   */
  push(bytes: Uint8Array, view: DataView, end: number, retainable: boolean): number {
    let pos = 0;
    if (this.isComplete && !this.isPaused) this.deliverBufferedRecord();
    while (pos < end && !this.isStopped && !this.isComplete) {
      if (this.missingBytes === 0) {
        if (this.isPaused) break;
        if (this.markBytes === 0 && end - pos >= 4) {
          this.mark = view.getInt32(pos);
          pos += 4;
        } else {
          this.mark = (this.mark << 8) | bytes[pos++];
          this.markBytes = (this.markBytes + 1) % 4;
          if (this.markBytes > 0) continue;
        }
        const length = this.mark & ~LAST_FRAGMENT;
        if (this.oversizedBytes > 0 || this.bufferedBytes + length > this.maxRecordBytes) {
          this.skipFragment(length);
        } else if (this.mark < 0 && this.bufferedBytes === 0 && length <= end - pos) {
          const record = this.setRecord(bytes, view, pos, pos + length, retainable, false);
          if (length <= SMALL_RECORD_BYTES || this.sink.canDeliver(record)) {
            pos += length;
            this.hasMoreInput = pos < end;
            this.sink.deliverRecord(record);
            this.hasMoreInput = false;
            continue;
          }
        }
        this.missingBytes = length;
      }
      const count = Math.min(this.missingBytes, end - pos);
      const keptCount = this.oversizedBytes > 0 ? Math.min(count, HEAD_BYTES - this.bufferedBytes) : count;
      if (!this.ensureCapacity(keptCount)) break;
      this.recordBuffer.set(bytes.subarray(pos, pos + keptCount), this.bufferedBytes);
      pos += count;
      this.missingBytes -= count - keptCount;
      this.commitBytes(keptCount);
    }
    this.clearRecord();
    return this.isStopped ? end : pos;
  }

  /**
   * Returns the unfilled range of the record buffer for a socket to read into, or undefined if it is under
   * `minBytes`.
   */
  getReadTarget(minBytes: number): Uint8Array | undefined {
    const count = Math.min(this.missingBytes, this.recordBuffer.length - this.bufferedBytes);
    return count < minBytes
      ? undefined
      : this.recordBuffer.subarray(this.bufferedBytes, this.bufferedBytes + count);
  }

  /** Records that `count` bytes were written to the range from `getReadTarget`. */
  commitBytes(count: number): void {
    if (this.isStopped) return;
    this.bufferedBytes += count;
    this.missingBytes -= count;
    if (this.missingBytes > 0 || this.mark >= 0) return;
    this.isComplete = true;
    if (!this.isPaused) this.deliverBufferedRecord();
  }

  /** True if a complete record is buffered for delivery by the next `push`. */
  get hasCompleteRecord(): boolean {
    return this.isComplete && !this.isStopped;
  }

  /** Stops parsing and frees the record buffer, since a running handler may keep the connection object reachable. */
  stop(): void {
    this.isStopped = true;
    this.isComplete = false;
    this.recordBuffer = NO_BYTES;
  }

  private deliverBufferedRecord(): void {
    const { recordBuffer, bufferedBytes, oversizedBytes, sink } = this;
    const record = this.setRecord(
      recordBuffer,
      createDataView(recordBuffer),
      0,
      bufferedBytes,
      true,
      bufferedBytes > 0,
    );
    if (bufferedBytes <= SMALL_RECORD_BYTES || sink.canDeliver(record)) {
      this.recordBuffer = NO_BYTES;
      this.bufferedBytes = this.oversizedBytes = 0;
      this.isComplete = false;
      this.previousBytes = bufferedBytes;
      this.reassembledCount++;
      if (oversizedBytes > 0) sink.deliverOversizedRecord(record, oversizedBytes);
      else sink.deliverRecord(record);
    }
    this.clearRecord();
  }

  private setRecord(
    bytes: Uint8Array,
    view: DataView,
    start: number,
    end: number,
    retainable: boolean,
    isExclusive: boolean,
  ): Slice {
    const { record } = this;
    record.bytes = bytes;
    record.view = view;
    record.start = start;
    record.end = end;
    record.retainable = retainable;
    record.isExclusive = isExclusive;
    return record;
  }

  /** Drops the references, so that an idle connection does not retain its last buffer. */
  private clearRecord(): void {
    this.record.bytes = NO_BYTES;
    this.record.view = NO_VIEW;
  }

  /** Returns false if the sink does not allow a larger buffer yet. */
  private ensureCapacity(count: number): boolean {
    const requiredBytes = this.bufferedBytes + count;
    if (requiredBytes <= this.recordBuffer.length) return true;
    const declaredBytes = this.bufferedBytes + this.missingBytes;
    // A record's size is unknown until its last fragment, so the previous record's size is the estimate.
    const estimatedBytes = declaredBytes <= this.previousBytes ? this.previousBytes : 2 * declaredBytes;
    const expectedBytes = Math.min(this.mark < 0 ? declaredBytes : estimatedBytes, this.maxRecordBytes);
    const capacity = Math.min(expectedBytes, requiredBytes * MAX_GROWTH_FACTOR);
    if (!this.sink.tryAllocate(capacity, expectedBytes)) return false;
    this.resizeBuffer(capacity);
    return true;
  }

  private resizeBuffer(capacity: number): void {
    const buffer = allocateRecordBuffer(capacity);
    buffer.set(this.recordBuffer.subarray(0, this.bufferedBytes));
    this.recordBuffer = buffer;
  }

  private skipFragment(length: number): void {
    const isFirst = this.oversizedBytes === 0;
    this.oversizedBytes = (isFirst ? this.bufferedBytes : this.oversizedBytes) + length;
    if (!this.sink.skipsOversized || this.oversizedBytes > this.maxRecordBytes + MAX_SKIPPED_BYTES) {
      const size = `a record of ${this.oversizedBytes} bytes or more`;
      throw new RangeError(`${size} exceeds the limit of ${this.maxRecordBytes} bytes`);
    }
    if (!isFirst) return;
    this.bufferedBytes = Math.min(this.bufferedBytes, HEAD_BYTES);
    this.resizeBuffer(HEAD_BYTES);
  }
}
