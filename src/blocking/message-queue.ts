import type { MessagePort } from "node:worker_threads";
import { Reader, Writer } from "../../xdr/index.ts";
import { BY_REFERENCE_BYTES } from "../../xdr/limits.ts";
import { loadWorkerThreads } from "../util/builtins.ts";
import { allocateRing, SharedRing } from "./shared-ring.ts";

export interface Message {
  readonly id: number;
  readonly body?: Uint8Array | undefined;
}

/** The binary encoding of the frequent messages of one direction. */
export interface MessageFormat<T> {
  /** Encodes `message`, or returns false if it has no binary encoding. */
  writeMessage(writer: Writer, message: T): boolean;
  readMessage(reader: Reader): T;
}

export interface QueueMemory {
  readonly ring: SharedArrayBuffer;
  /** Incremented after each message, to wake the receiver. */
  readonly messageCounter: Int32Array;
}

export function allocateQueue(): QueueMemory {
  return { ring: allocateRing(), messageCounter: new Int32Array(new SharedArrayBuffer(4)) };
}

/** True if a body is transferred with its `ArrayBuffer`, which the sender must own. A smaller body is copied. */
export function isTransferred(body: Uint8Array): boolean {
  return body.length >= BY_REFERENCE_BYTES;
}

/**
 * One thread's end of a FIFO queue between two threads. A structured clone costs several times as much as a small
 * call, so messages use a ring in shared memory. One that is large, has no binary encoding or finds the ring full
 * uses `port`, with the ring's write position, from which the receiver restores the order.
 */
export class MessageQueue<T extends Message> {
  private readonly ring: SharedRing;
  private readonly messageCounter: Int32Array;
  private readonly port: MessagePort;
  private readonly format: MessageFormat<T>;
  private readonly writer = new Writer();
  private readonly reader = new Reader();
  /** The value of `messageCounter` before the last `receiveMessages`. */
  private observedCount = 0;

  constructor({ ring, messageCounter }: QueueMemory, port: MessagePort, format: MessageFormat<T>) {
    this.ring = new SharedRing(ring);
    this.messageCounter = messageCounter;
    this.port = port;
    this.format = format;
  }

  /** True if a message was sent since the last `receiveMessages`. */
  get hasMessages(): boolean {
    return Atomics.load(this.messageCounter, 0) !== this.observedCount;
  }

  /** Never blocks. */
  sendMessage(message: T): void {
    const { body } = message;
    if (body && isTransferred(body)) this.postMessage(message, body);
    else if (!this.appendToRing(message)) this.postMessage(message, body && new Uint8Array(body));
    Atomics.add(this.messageCounter, 0, 1);
    Atomics.notify(this.messageCounter, 0);
  }

  /** Calls `onMessage` for each message that was sent, in order. */
  receiveMessages(onMessage: (message: T) => void): void {
    if (!this.hasMessages) return;
    this.observedCount = Atomics.load(this.messageCounter, 0);
    // Read first, so that the port already has each message that precedes this position.
    const end = this.ring.writePosition;
    const { receiveMessageOnPort } = loadWorkerThreads();
    for (let entry = receiveMessageOnPort(this.port); entry; entry = receiveMessageOnPort(this.port)) {
      const [position, message] = entry.message as [number, T];
      this.receiveFromRing(position, onMessage);
      onMessage(message);
    }
    this.receiveFromRing(end, onMessage);
  }

  /** Blocks until `hasMessages`. Returns false if `timeoutMs` elapses first. */
  waitForMessages(timeoutMs: number): boolean {
    return Atomics.wait(this.messageCounter, 0, this.observedCount, timeoutMs) !== "timed-out";
  }

  /** Resolves when `hasMessages`, in a later iteration of the event loop, so that a sender cannot starve I/O. */
  waitForMessagesAsync(): Promise<unknown> {
    const result = Atomics.waitAsync(this.messageCounter, 0, this.observedCount);
    return result.async ? result.value : new Promise((resolve) => setImmediate(resolve));
  }

  private appendToRing(message: T): boolean {
    const { writer } = this;
    writer.reset();
    return (
      this.format.writeMessage(writer, message) && this.ring.appendBytes(writer.bytes.subarray(0, writer.pos))
    );
  }

  private postMessage(message: T, body: Uint8Array | undefined): void {
    const transferList = body ? [body.buffer as ArrayBuffer] : [];
    this.port.postMessage([this.ring.writePosition, { ...message, body }], transferList);
  }

  private receiveFromRing(end: number, onMessage: (message: T) => void): void {
    const bytes = this.ring.removeBytes(end);
    if (!bytes) return;
    const { reader } = this;
    openReader(reader, bytes, false);
    while (reader.pos < reader.end) onMessage(this.format.readMessage(reader));
  }
}

export function openReader(reader: Reader, bytes: Uint8Array, isExclusive: boolean): void {
  reader.open(
    bytes,
    new DataView(bytes.buffer, bytes.byteOffset, bytes.length),
    0,
    bytes.length,
    isExclusive,
  );
}
