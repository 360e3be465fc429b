import { type OnReadOpts, Socket } from "node:net";
import type { Duplex } from "node:stream";
import type { Limits } from "../../ics/common/limits.ts";
import type { Slice, TransportContext } from "../../ics/common/transport.ts";
import type { CapacityWaiter } from "../../ics/common/usage.ts";
import { setReadActive } from "../../util/clock.ts";
import { getErrorMessage } from "../../util/text.ts";
import { getNodeAccounts, type NodeAccounts } from "./node-accounts.ts";
import { REPLY_CLASS, type RecordHolder } from "./record-memory.ts";
import { createDataView, RecordReader, type RecordSink } from "./record-reader.ts";
import { RecordWriter, type WriteObserver } from "./record-writer.ts";
import type { MonitoredConnection } from "./stall-monitor.ts";

/** Opens a stream with `allowHalfOpen`. Pass `onread` to a socket; other streams ignore it. */
export type Dial = (createReadOptions: OnReadOpts) => Duplex;

/** The asynchronous form of `Dial`, for a lookup or several attempts. Resolves once the stream is connected. */
export type Connect = (createReadOptions: OnReadOpts, signal: AbortSignal) => Promise<Duplex>;

/** The callbacks of a connection's owner. */
export interface Receiver {
  /** Called for each record. An exception destroys only this connection. */
  onRecord(record: Slice): void;
  /**
   * Called with the first bytes of a record over `maxRecordBytes`. If absent, such a record destroys the
   * connection.
   */
  onOversizedRecord?(head: Slice, recordBytes: number): void;
  /** Called before a large record is delivered. While it returns a limit name, delivery and reading are suspended. */
  findExceededLimit?(record: Slice): keyof Limits | undefined;
  /** Called when `writer.isFull` becomes false. */
  onDrain?(): void;
  /** Called just before the connection is destroyed because its peer has stalled. */
  onEvicted?(reason: string): void;
  /** Called once, when the read side ends. `reason` is undefined for a graceful end. */
  onEnd(reason: string | undefined): void;
  /** Called once, after `onEnd`, when the write side has closed too. */
  onClose?(): void;
}

const KEEPALIVE_MS = 30_000;
/** The minimum size for reading directly into a record's buffer. Smaller reads cost more than the copy they save. */
const IN_PLACE_BYTES = 32 * 1024;
const NO_BYTES = new Uint8Array(0);

// All sockets share one read buffer, since its contents are consumed or copied before the next read. A larger
// one would copy more of each large record, and queue more calls of a flood before `yieldToEventLoop` takes effect.
const readBuffer = Buffer.allocUnsafeSlow(64 * 1024);
const readView = createDataView(readBuffer);

/** Reads and writes records on a duplex stream, with back-pressure from the node's memory limits. */
export class Connection
  implements RecordSink, WriteObserver, RecordHolder, MonitoredConnection, CapacityWaiter
{
  readonly stream: Duplex;
  readonly reader: RecordReader;
  readonly writer: RecordWriter;
  receiver: Receiver;
  /** Set on each read, and cleared by the idle timer that monitors this connection. */
  hasReceivedData = false;
  readBytes = 0;
  recordClass = REPLY_CLASS;
  /** True if the connection also writes replies, but none of the unwritten bytes belongs to one. */
  hasOnlyCalls = false;
  /** The limit that currently blocks delivery of a complete record. */
  exceededLimit: keyof Limits | undefined;
  /** Undefined while the connection carries only handshake or control records, which are too small to count. */
  private accounts: NodeAccounts | undefined;
  private writesReplies = false;
  /** Chunks read from the stream while the reader was blocked, oldest first. */
  private unparsed: Uint8Array[] | undefined;
  /** Handlers of the stream's end, error and close events, deferred until earlier records are delivered. */
  private deferredEvents: (() => void)[] | undefined;
  private hasEnded = false;

  constructor(source: Duplex | Dial, maxRecordBytes: number, receiver: Receiver) {
    this.receiver = receiver;
    this.reader = new RecordReader(maxRecordBytes, this);
    const stream = typeof source === "function" ? source(Connection.createReadOptions(() => this)) : source;
    this.stream = stream;
    this.writer = new RecordWriter(stream, this);
    if (stream instanceof Socket) stream.setNoDelay(true).setKeepAlive(true, KEEPALIVE_MS);
    stream.on("data", (chunk: Uint8Array) => this.read(chunk, chunk.length));
    // Adding a "data" listener does not resume a stream that was explicitly paused.
    if (stream.isPaused()) stream.resume();
    stream.on("end", () => this.deferUntilParsed(() => this.stopReading(undefined)));
    stream.on("error", (error) => this.deferUntilParsed(() => this.stopReading(getErrorMessage(error))));
    stream.on("close", () => {
      this.writer.discardUnwritten();
      // Calls queued behind the discarded replies may be blocking the remaining records, so resume them.
      if (this.isBlocked && this.writer.isFull) this.receiver.onDrain?.();
      this.deferUntilParsed(() => {
        this.stopReading("the connection was closed");
        this.accounts?.monitor.unwatch(this);
        this.receiver.onClose?.();
      });
    });
  }

  static async open(
    connect: Connect,
    signal: AbortSignal,
    maxRecordBytes: number,
    receiver: Receiver,
  ): Promise<Connection> {
    let connection: Connection | undefined;
    const stream = await connect(
      Connection.createReadOptions(() => connection),
      signal,
    );
    connection = new Connection(stream, maxRecordBytes, receiver);
    return connection;
  }

  /** False while the connection is paused or waiting for memory. */
  get isReading(): boolean {
    return !this.reader.isPaused && !this.isBlocked;
  }

  /** True while buffered input is blocked by one of the node's memory limits. */
  get isWaitingForMemory(): boolean {
    return this.isBlocked && !this.reader.isPaused;
  }

  get isStarved(): boolean {
    return !this.hasUnwrittenReplies;
  }

  get hasUnwrittenReplies(): boolean {
    return this.writesReplies && !this.hasOnlyCalls && this.writer.unwrittenBytes > 0;
  }

  get skipsOversized(): boolean {
    return this.receiver.onOversizedRecord !== undefined;
  }

  private get isBlocked(): boolean {
    return this.unparsed !== undefined || this.reader.hasCompleteRecord;
  }

  /** Counts incoming records against the node's limits, as calls of `priority`. */
  countIncomingCalls(context: TransportContext, priority: number): void {
    this.accounts = getNodeAccounts(context);
    this.recordClass = priority;
  }

  /** Counts incoming records against the node's limits, as replies. */
  countIncomingReplies(context: TransportContext): void {
    this.countIncomingCalls(context, REPLY_CLASS);
  }

  /** Counts unwritten bytes against `limits.maxUnwrittenBytes`. */
  countOutgoingReplies(context: TransportContext): void {
    this.accounts = getNodeAccounts(context);
    this.writesReplies = true;
    this.onBacklogChange(this.writer.unwrittenBytes);
  }

  /** Sets whether the socket keeps the process alive (`ref` or `unref`). */
  setReferenced(isReferenced: boolean): void {
    if (!(this.stream instanceof Socket)) return;
    if (isReferenced) this.stream.ref();
    else this.stream.unref();
  }

  /** Pauses or resumes record delivery, including records that are already buffered. */
  setPaused(isPaused: boolean): void {
    this.reader.isPaused = isPaused;
    if (isPaused) this.stream.pause();
    else if (this.isBlocked) process.nextTick(() => this.retry());
    else this.stream.resume();
  }

  /** Pauses the stream until the next event loop iteration. */
  yieldToEventLoop(): void {
    if (this.stream.isPaused()) return;
    this.stream.pause();
    setImmediate(() => this.setPaused(this.reader.isPaused));
  }

  pauseUntil(ready: Promise<void> | undefined): void {
    if (!ready) return;
    this.setPaused(true);
    ready.then(() => this.setPaused(false));
  }

  /** Flushes pending writes and half-closes the stream. Reading continues. */
  end(): void {
    this.writer.end();
  }

  destroy(reason: string): void {
    this.stream.destroy();
    this.stopReading(reason);
  }

  evict(reason: string): void {
    this.receiver.onEvicted?.(reason);
    this.destroy(reason);
  }

  /** Parses the buffered chunks, and resumes the stream if none remain. */
  retry(): void {
    if (!this.isBlocked) return;
    const chunks = this.unparsed ?? [NO_BYTES];
    this.unparsed = undefined;
    for (const chunk of chunks) this.parse(chunk, chunk.length);
    if (this.isBlocked) return;
    if (!this.reader.isPaused) this.stream.resume();
    this.runDeferredEvents();
  }

  deliverRecord(record: Slice): void {
    if (record.isExclusive) this.accounts?.memory.release(this);
    this.receiver.onRecord(record);
  }

  deliverOversizedRecord(head: Slice, recordBytes: number): void {
    this.accounts?.memory.release(this);
    this.receiver.onOversizedRecord?.(head, recordBytes);
  }

  canDeliver(record: Slice): boolean {
    if (!this.accounts) return true;
    const { usage, isGateway } = this.accounts.context;
    const wasWaiting = this.exceededLimit !== undefined;
    // A gateway forwards each reply that it reads. Pausing delays all its clients, so the threshold is high.
    const isGatewayFull =
      isGateway &&
      this.recordClass === REPLY_CLASS &&
      usage.unwrittenBytes >= usage.unwrittenCeilingBytes / 2;
    this.exceededLimit = isGatewayFull ? "maxUnwrittenBytes" : this.receiver.findExceededLimit?.(record);
    if (this.exceededLimit) usage.addWaiter(this);
    else if (wasWaiting) usage.removeWaiter(this);
    return this.exceededLimit === undefined;
  }

  tryAllocate(bufferBytes: number, expectedBytes: number): boolean {
    return this.accounts?.memory.tryAllocate(this, bufferBytes, expectedBytes) ?? true;
  }

  onDrain(): void {
    this.receiver.onDrain?.();
  }

  onBacklogChange(deltaBytes: number): void {
    if (!this.writesReplies || !this.accounts) return;
    const { context, monitor } = this.accounts;
    const { unwrittenBytes } = this.writer;
    context.usage.unwrittenBytes += deltaBytes;
    context.usage.backloggedConnectionCount +=
      Math.sign(unwrittenBytes) - Math.sign(unwrittenBytes - deltaBytes);
    if (deltaBytes > 0) monitor.watch(this);
    else context.usage.notifyRelease();
  }

  private static createReadOptions(getConnection: () => Connection | undefined): OnReadOpts {
    return {
      buffer: () => getConnection()?.getReadTarget() ?? readBuffer,
      callback: (length, buffer): boolean => {
        getConnection()?.read(buffer, length, buffer !== readBuffer);
        return true;
      },
    };
  }

  private getReadTarget(): Uint8Array | undefined {
    return this.unparsed ? undefined : this.reader.getReadTarget(IN_PLACE_BYTES);
  }

  private read(bytes: Uint8Array, length: number, isInPlace = false): void {
    this.hasReceivedData = true;
    this.readBytes += length;
    this.parse(bytes, length, isInPlace);
    if (this.isBlocked) this.stream.pause();
  }

  private parse(bytes: Uint8Array, length: number, isInPlace = false): void {
    const { reader } = this;
    const isShared = bytes === readBuffer;
    let parsedBytes = length;
    setReadActive(true);
    try {
      if (isInPlace) reader.commitBytes(length);
      else if (this.unparsed) parsedBytes = 0;
      else parsedBytes = reader.push(bytes, isShared ? readView : createDataView(bytes), length, !isShared);
    } catch (error) {
      this.destroy(getErrorMessage(error));
    }
    setReadActive(false);
    if (parsedBytes < length) {
      const rest = bytes.subarray(parsedBytes, length);
      this.unparsed ??= [];
      this.unparsed.push(isShared ? new Uint8Array(rest) : rest);
    }
    if (reader.isInsideRecord) this.accounts?.monitor.watch(this);
  }

  private deferUntilParsed(handleEvent: () => void): void {
    if (this.isBlocked) {
      this.deferredEvents ??= [];
      this.deferredEvents.push(handleEvent);
    } else {
      handleEvent();
    }
  }

  private runDeferredEvents(): void {
    for (const handleEvent of this.deferredEvents?.splice(0) ?? []) handleEvent();
  }

  private stopReading(reason: string | undefined): void {
    if (this.hasEnded) return;
    this.hasEnded = true;
    this.reader.stop();
    this.unparsed = undefined;
    this.accounts?.memory.release(this);
    this.accounts?.context.usage.removeWaiter(this);
    this.receiver.onEnd(reason);
    this.runDeferredEvents();
  }
}
