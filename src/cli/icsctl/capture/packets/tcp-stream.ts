// Sequence numbers are signed 32-bit integers here, and `(a - b) | 0` is their distance modulo 2^32.

import { MAX_QUEUED_BYTES, MAX_QUEUED_SEGMENTS } from "./limits.ts";
import type { Packet } from "./packet.ts";
import type { CaptureSink, Flow, StreamSink } from "./sink.ts";
import type { SkipCounters } from "./skip-counters.ts";

/** The largest scaled window (RFC 7323). */
const MAX_WINDOW_BYTES = 2 ** 30;
/** How far before its first captured byte a stream joined in the middle may still have data in flight. */
const MAX_IN_FLIGHT_BYTES = 16 * 2 ** 20;
/** An estimate of a queued segment's memory apart from its payload. */
const SEGMENT_OVERHEAD_BYTES = 256;

export const RETRANSMISSION = "TCP retransmissions and keep-alives";

interface QueuedSegment {
  readonly sequence: number;
  readonly bytes: Uint8Array;
  /** Exceeds `bytes.length` if the snap length truncated the segment. */
  readonly length: number;
  readonly isFin: boolean;
  readonly timeUs: number;
}

/** The state that all the streams of a capture share. */
export interface StreamContext {
  readonly sink: CaptureSink;
  readonly counters: SkipCounters;
  /** The streams that have out-of-order segments, oldest queue first. */
  readonly blockedStreams: Set<TcpStream>;
  queuedBytes: number;
}

/** Reassembles one direction of a TCP connection. Where segments overlap, the bytes delivered first are kept. */
export class TcpStream {
  isStarted = false;
  isFromStart = false;
  isEnded = false;
  /** The sequence number of the first byte. */
  startSequence = 0;
  /** The bytes delivered so far, as data or gaps. */
  position = 0;
  readonly #flow: Flow;
  readonly #context: StreamContext;
  /** Sorted by sequence number. */
  readonly #queue: QueuedSegment[] = [];
  #sink: StreamSink | undefined;
  #nextSequence = 0;
  /** The peer's latest acknowledgment, as a position. */
  #acknowledgedPosition = 0;
  #lastTimeUs = 0;

  constructor(flow: Flow, context: StreamContext) {
    this.#flow = flow;
    this.#context = context;
  }

  /** Does nothing if the stream has started. */
  startAt(sequence: number, isFromStart: boolean): void {
    if (this.isStarted) return;
    this.isStarted = true;
    this.isFromStart = isFromStart;
    this.startSequence = this.#nextSequence = sequence;
  }

  /** False if the stream has not started, or a segment at `sequence` must belong to another connection. */
  coversSequence(sequence: number): boolean {
    if (!this.isStarted) return false;
    const distance = this.#measureDistance(sequence);
    // A FIN consumes one sequence number.
    if (distance >= 0) return distance <= (this.isEnded ? 1 : MAX_WINDOW_BYTES);
    // A keep-alive starts one byte early.
    return (
      -distance <= Math.min(this.position + (this.isFromStart ? 1 : MAX_IN_FLIGHT_BYTES), MAX_WINDOW_BYTES)
    );
  }

  /** True if a segment has bytes after the last one delivered. */
  hasNewData(sequence: number, length: number): boolean {
    return this.#measureDistance(sequence) + length > 0;
  }

  /** Adds the payload of `packet`. The stream must have started. */
  addSegment(packet: Packet, sequence: number, isFin: boolean): void {
    const length = packet.wireEnd - packet.offset;
    const bytes = packet.bytes.subarray(packet.offset, Math.max(packet.offset, packet.capturedEnd));
    if (this.isEnded || this.#measureDistance(sequence) <= 0) {
      this.#deliverSegment(sequence, bytes, length, isFin, packet.timeUs);
      if (this.#queue.length > 0) this.#drainQueue(packet.timeUs, this.#acknowledgedPosition);
    } else {
      this.#enqueueSegment({ sequence, bytes: bytes.slice(), length, isFin, timeUs: packet.timeUs });
    }
  }

  /**
   * Acknowledged bytes are not sent again. They become a gap only once a later segment is captured too, because a
   * mirror port or a merged capture may put an acknowledgment before its data.
   */
  handleAcknowledgment(acknowledgment: number): void {
    const distance = this.#measureDistance(acknowledgment);
    if (!this.isStarted || distance > MAX_WINDOW_BYTES) return;
    this.#acknowledgedPosition = this.position + distance;
    if (this.#queue.length > 0) this.#drainQueue(0, this.#acknowledgedPosition);
  }

  /** Delivers all the queued segments, with gaps between them, and ends the stream. */
  closeStream(): void {
    this.#drainQueue(0, Infinity);
    // A single byte is more likely a FIN that the capture lacks.
    const missingBytes = this.#acknowledgedPosition - this.position;
    if (!this.isEnded && missingBytes > 1) this.#deliverGap(missingBytes);
    this.#endStream();
  }

  #measureDistance(sequence: number): number {
    return (sequence - this.#nextSequence) | 0;
  }

  #enqueueSegment(segment: QueuedSegment): void {
    const context = this.#context;
    const index = this.#queue.findLastIndex(({ sequence }) => ((sequence - segment.sequence) | 0) <= 0) + 1;
    this.#queue.splice(index, 0, segment);
    context.queuedBytes += segment.bytes.length + SEGMENT_OVERHEAD_BYTES;
    context.blockedStreams.add(this);
    this.#drainQueue(0, this.#acknowledgedPosition);
    if (this.#queue.length > MAX_QUEUED_SEGMENTS) this.#skipFirstMissingRange();
    while (context.queuedBytes > MAX_QUEUED_BYTES) {
      const [oldest] = context.blockedStreams;
      oldest.#skipFirstMissingRange();
    }
  }

  #skipFirstMissingRange(): void {
    this.#drainQueue(0, this.position + this.#measureDistance(this.#queue[0].sequence));
  }

  /**
   * Delivers queued segments, and declares each missing range that ends by `maxGapPosition` as a gap. A segment that
   * waited for a retransmission is delivered with the time of that one, `minTimeUs`.
   */
  #drainQueue(minTimeUs: number, maxGapPosition: number): void {
    const queue = this.#queue;
    while (queue.length > 0) {
      const { sequence, bytes, length, isFin, timeUs } = queue[0];
      const missingBytes = this.#measureDistance(sequence);
      if (missingBytes > 0 && !this.isEnded) {
        if (this.position + missingBytes > maxGapPosition) return;
        this.#deliverGap(missingBytes);
      }
      queue.shift();
      this.#context.queuedBytes -= bytes.length + SEGMENT_OVERHEAD_BYTES;
      this.#deliverSegment(sequence, bytes, length, isFin, Math.max(timeUs, minTimeUs, this.#lastTimeUs));
    }
    this.#context.blockedStreams.delete(this);
  }

  #deliverSegment(sequence: number, bytes: Uint8Array, length: number, isFin: boolean, timeUs: number): void {
    const overlapBytes = -this.#measureDistance(sequence);
    if (overlapBytes > this.position && length > 1) {
      this.#context.counters.add("TCP segments that precede the first captured one");
    } else if (length > 0 && (this.isEnded || overlapBytes >= length)) {
      this.#context.counters.add(RETRANSMISSION);
    }
    if (this.isEnded || overlapBytes > length) return;
    if (overlapBytes < bytes.length) {
      this.#advancePosition(bytes.length - overlapBytes);
      this.#lastTimeUs = timeUs;
      this.#openSink().onData(overlapBytes === 0 ? bytes : bytes.subarray(overlapBytes), timeUs);
    }
    const truncatedBytes = length - Math.max(overlapBytes, bytes.length);
    if (truncatedBytes > 0) this.#deliverGap(truncatedBytes, "TCP bytes truncated by the snap length");
    if (isFin) this.#endStream();
  }

  #deliverGap(missingBytes: number, reason = "TCP bytes missing from the capture"): void {
    this.#context.counters.add(reason, missingBytes);
    this.#advancePosition(missingBytes);
    this.#openSink().onGap(missingBytes);
  }

  #advancePosition(byteCount: number): void {
    this.position += byteCount;
    this.#nextSequence = (this.#nextSequence + byteCount) | 0;
  }

  #openSink(): StreamSink {
    this.#sink ??= this.#context.sink.openStream(this.#flow, this.isFromStart);
    return this.#sink;
  }

  #endStream(): void {
    this.isEnded = true;
    this.#sink?.onEnd();
    this.#sink = undefined;
  }
}
