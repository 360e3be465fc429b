import { Socket } from "node:net";
import type { Duplex } from "node:stream";
import type { Writer } from "../../../xdr/index.ts";
import { createDataView, LAST_FRAGMENT } from "./record-reader.ts";

const SLAB_BYTES = 128 * 1024;
const MAX_IDLE_SLABS = 64;
/** Exceeding either threshold flushes before the tick ends, so that sender and receiver work in parallel. */
const EARLY_FLUSH_BYTES = 8 * 1024;
const EARLY_FLUSH_RECORDS = 24;
/**
 * The thresholds double after each early flush in a tick, up to this factor, to reduce writes once the peer is
 * busy.
 */
const MAX_FLUSH_SCALE = 16;
/** The value of `unwrittenBytes` at which `isFull` becomes true. */
const BACKLOG_BYTES = 1024 * 1024;
/**
 * The target size of one write. A stream reports only completed writes, so larger ones would hide a slow peer's
 * progress.
 */
const BATCH_BYTES = 256 * 1024;
/** Up to this size, a copy loop is faster than `set` with a `subarray`. */
const LOOP_COPY_BYTES = 160;
const NO_BYTES = Buffer.alloc(0);

interface Slab {
  readonly bytes: Buffer;
  readonly view: DataView;
}

/** Bytes queued for the stream: a prefix of a slab, or part of an array that is never modified. */
interface Chunk {
  readonly bytes: Uint8Array;
  readonly slab: Slab | undefined;
  /** The number of one-way messages that end in this chunk. */
  messageCount: number;
}

/** The callbacks from a `RecordWriter` to its connection. */
export interface WriteObserver {
  /** Called when `isFull` becomes false. */
  onDrain(): void;
  /** Called when `unwrittenBytes` changes by `deltaBytes`, except for writes that complete synchronously. */
  onBacklogChange(deltaBytes: number): void;
}

/** The slab pool is shared by all connections, so that an idle connection holds no slab. */
const idleSlabs: Slab[] = [];

function acquireSlab(): Slab {
  const idle = idleSlabs.pop();
  if (idle) return idle;
  const bytes = Buffer.allocUnsafeSlow(SLAB_BYTES);
  return { bytes, view: createDataView(bytes) };
}

function releaseSlab(slab: Slab | undefined): void {
  if (slab && idleSlabs.length < MAX_IDLE_SLABS) idleSlabs.push(slab);
}

/**
 * Coalesces records into few writes. A socket references a buffer until the write completes, so a user's array
 * is copied into slabs, and only engine-owned arrays are written by reference.
 */
export class RecordWriter {
  /** Bytes that have been flushed, and that the stream has not written. */
  unwrittenBytes = 0;
  /** The number of completed writes. */
  writeCount = 0;
  private readonly stream: Duplex;
  private readonly observer: WriteObserver;
  /** True for a stream that is not a socket, since it may retain a buffer after the write completes. */
  private readonly mustCopy: boolean;
  private readonly isEncrypted: boolean;
  private slab: Slab | undefined;
  private pos = 0;
  private recordCount = 0;
  private slabMessageCount = 0;
  private flushScale = 1;
  /** Oldest first. The first `writingCount` chunks have been passed to the stream. */
  private chunks: Chunk[] = [];
  private writingCount = 0;
  private reportedBytes = 0;
  private isFlushScheduled = false;
  private wasFull = false;
  private isEnding = false;

  constructor(stream: Duplex, observer: WriteObserver) {
    this.stream = stream;
    this.observer = observer;
    this.mustCopy = !(stream instanceof Socket);
    this.isEncrypted = "encrypted" in stream;
  }

  /** True while the backlog is at `BACKLOG_BYTES` or more. `onDrain` is called when it becomes false. */
  get isFull(): boolean {
    return this.wasFull;
  }

  /** False once further records are discarded. */
  get isWritable(): boolean {
    return !this.isEnding && !this.stream.writableEnded && !this.stream.destroyed;
  }

  /** The view for writing the header. Valid between `beginRecord` and `finishRecord`. */
  get view(): DataView {
    return (this.slab as Slab).view;
  }

  /** Starts a record, and returns the offset of its header in `view`. `headerBytes` must fit in one slab. */
  beginRecord(headerBytes: number, bodyBytes: number): number {
    if (this.pos + 4 + headerBytes > SLAB_BYTES) this.flush();
    this.slab ??= acquireSlab();
    const at = this.pos + 4;
    this.slab.view.setInt32(this.pos, LAST_FRAGMENT | (headerBytes + bodyBytes));
    this.pos = at + headerBytes;
    return at;
  }

  /** Copies `bytes`, from `start` to `end`, into the current record. */
  append(bytes: Uint8Array, start = 0, end: number = bytes.length): void {
    for (let from = start; from < end;) {
      if (this.pos === SLAB_BYTES) {
        this.queueSlab();
        if (this.unwrittenBytes >= BATCH_BYTES) this.writeChunks();
      }
      this.slab ??= acquireSlab();
      const count = Math.min(end - from, SLAB_BYTES - this.pos);
      this.slab.bytes.set(count === bytes.length ? bytes : bytes.subarray(from, from + count), this.pos);
      this.pos += count;
      from += count;
    }
  }

  /** Appends an encoded body to the current record. */
  appendBody(body: Writer): void {
    const { slab, pos } = this;
    const length = body.pos;
    if (slab && length <= LOOP_COPY_BYTES && body.length === length && pos + length <= SLAB_BYTES) {
      const { view } = body;
      for (let at = 0; at < length; at += 4) slab.view.setInt32(pos + at, view.getInt32(at, true), true);
      this.pos = pos + length;
      return;
    }
    let from = 0;
    for (const { position: at, data, isOwned } of body.borrowed) {
      this.append(body.bytes, from, at);
      // A shorter array would leave slabs nearly empty, and may be a view of a much larger buffer.
      if (isOwned && data.length >= SLAB_BYTES) this.appendByReference(data);
      else this.append(data);
      from = at;
    }
    this.append(body.bytes, from, length);
    if (this.chunks.length > this.writingCount) this.flush();
  }

  /** Marks the current record as a one-way message, for the count that `flushAtExit` returns. */
  markMessage(): void {
    if (this.slab) this.slabMessageCount++;
    else if (this.chunks.length > 0) this.chunks[this.chunks.length - 1].messageCount++;
  }

  /**
   * Ends the record. Writes it immediately if `flushNow` is true, and otherwise batches it with the rest of
   * this tick.
   */
  finishRecord(flushNow: boolean): void {
    // The completion callback of the in-flight write starts the next one.
    if (this.writingCount > 0) return;
    if (flushNow) {
      this.flush();
      return;
    }
    this.scheduleTickFlush();
    const scale = this.flushScale;
    if (++this.recordCount < scale * EARLY_FLUSH_RECORDS && this.pos < scale * EARLY_FLUSH_BYTES) return;
    this.flushScale = Math.min(2 * scale, MAX_FLUSH_SCALE);
    this.flush();
  }

  /**
   * Schedules a flush for the end of this tick. Returns true for the first call in a tick, whose record the
   * caller can then flush immediately.
   */
  scheduleTickFlush(): boolean {
    if (this.isFlushScheduled) return false;
    this.isFlushScheduled = true;
    process.nextTick(this.onTickEnd);
    return true;
  }

  /** Writes one complete record. `flushNow` is passed to `finishRecord`. */
  writeRecord(record: Uint8Array, flushNow = true): void {
    this.beginRecord(0, record.length);
    this.append(record);
    this.finishRecord(flushNow);
  }

  flush(): void {
    this.queueSlab();
    this.writeChunks();
  }

  /** Flushes synchronously, and returns the number of marked messages that the kernel has not accepted. */
  flushAtExit(): number {
    this.flush();
    return this.chunks.reduce((sum, chunk) => sum + chunk.messageCount, 0);
  }

  /** Flushes pending records and ends the stream. Later records are discarded. */
  end(): void {
    this.queueSlab();
    this.isEnding = true;
    this.writeChunks();
  }

  /**
   * Discards unwritten chunks after the stream is destroyed. Their slabs are not pooled, as a pending write may
   * still read them.
   */
  discardUnwritten(): void {
    this.chunks = [];
    this.writingCount = this.unwrittenBytes = 0;
    this.reportBacklog();
  }

  private appendByReference(data: Uint8Array): void {
    this.queueSlab();
    for (let from = 0; from < data.length; from += BATCH_BYTES) {
      this.queueChunk({ bytes: data.subarray(from, from + BATCH_BYTES), slab: undefined, messageCount: 0 });
    }
  }

  private queueSlab(): void {
    const { slab } = this;
    if (!slab) return;
    this.queueChunk({ bytes: slab.bytes.subarray(0, this.pos), slab, messageCount: this.slabMessageCount });
    this.slab = undefined;
    this.pos = this.recordCount = this.slabMessageCount = 0;
  }

  private queueChunk(chunk: Chunk): void {
    if (this.isWritable) {
      this.chunks.push(chunk);
      this.unwrittenBytes += chunk.bytes.length;
    } else {
      releaseSlab(chunk.slab);
    }
  }

  /** Writes batches until one does not complete synchronously. */
  private writeChunks(): void {
    const { stream } = this;
    while (this.writingCount === 0 && this.chunks.length > 0 && !stream.destroyed) {
      this.writeBatch();
      if (!this.mustCopy && stream.writableLength === 0 && !stream.errored) this.completeBatch();
    }
    if (this.isEnding && this.chunks.length === this.writingCount && !stream.destroyed) stream.end();
    if (this.unwrittenBytes >= BACKLOG_BYTES) this.wasFull = true;
    this.reportBacklog();
  }

  private writeBatch(): void {
    const { stream, chunks } = this;
    if (chunks.length === 1 && !this.mustCopy) {
      this.writingCount = 1;
      // A callback costs a tick even if the write completes synchronously, which a TLS write never does.
      stream.write(chunks[0].bytes, this.isEncrypted ? this.onWritten : undefined);
      if (!this.isEncrypted && stream.writableLength > 0) stream.write(NO_BYTES, this.onWritten);
      return;
    }
    stream.cork();
    for (let batchBytes = 0, isLast = false; !isLast;) {
      const { bytes } = chunks[this.writingCount++];
      batchBytes += bytes.length;
      isLast = batchBytes >= BATCH_BYTES || this.writingCount === chunks.length;
      stream.write(
        this.mustCopy ? Buffer.from(new Uint8Array(bytes).buffer) : bytes,
        isLast ? this.onWritten : undefined,
      );
    }
    // An in-process stream can deliver the reply before `write` returns, before the call is registered as sent.
    if (this.mustCopy) process.nextTick(() => stream.uncork());
    else stream.uncork();
  }

  private completeBatch(): void {
    for (; this.writingCount > 0; this.writingCount--) {
      // Removing the only element with `shift` frees the array's storage in a runtime call.
      const { bytes, slab } = (this.chunks.length === 1 ? this.chunks.pop() : this.chunks.shift()) as Chunk;
      this.unwrittenBytes -= bytes.length;
      releaseSlab(slab);
    }
    this.writeCount++;
  }

  private reportBacklog(): void {
    const deltaBytes = this.unwrittenBytes - this.reportedBytes;
    if (deltaBytes === 0) return;
    this.reportedBytes = this.unwrittenBytes;
    this.observer.onBacklogChange(deltaBytes);
  }

  private readonly onTickEnd = (): void => {
    this.isFlushScheduled = false;
    this.flushScale = 1;
    if (this.writingCount === 0) this.flush();
  };

  /** A socket also calls this, a tick later, for a write that `writeChunks` has already seen complete. */
  private readonly onWritten = (error?: Error | null): void => {
    const { stream } = this;
    if (error || this.writingCount === 0 || stream.destroyed) return;
    if (!this.mustCopy && stream.writableLength > 0) return;
    this.completeBatch();
    if (this.chunks.length > 0) this.writeChunks();
    if (this.writingCount === 0) this.flush();
    if (!this.wasFull || this.unwrittenBytes >= BACKLOG_BYTES) return;
    this.wasFull = false;
    this.observer.onDrain();
  };
}
