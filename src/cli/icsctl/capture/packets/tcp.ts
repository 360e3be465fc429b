// Assigns TCP segments (RFC 9293) to connections.

import { LinkedQueue } from "../../../../util/linked-queue.ts";
import type { Endpoints } from "./endpoints.ts";
import { type FlowEntry, FlowTable } from "./flow-table.ts";
import { MAX_CLOSED_CONNECTIONS, MAX_FLOWS } from "./limits.ts";
import { INCOMPLETE_HEADER, type Packet } from "./packet.ts";
import type { CaptureSink } from "./sink.ts";
import type { SkipCounters } from "./skip-counters.ts";
import { RETRANSMISSION, type StreamContext, TcpStream } from "./tcp-stream.ts";

const FIN = 0x01;
const SYN = 0x02;
const RST = 0x04;
const ACK = 0x10;
/** The ports, sequence numbers, header length and flags. The snap length may truncate the remainder. */
const REQUIRED_HEADER_BYTES = 14;
/** How long after an RST, in capture time, segments that were in flight still join their connection. */
const RESET_LINGER_US = 1_000_000;

interface Connection {
  /** The first stream has the direction of the entry's key. */
  streams: TcpStream[];
  /** The streams of the previous connection on the same ports. */
  previousStreams: TcpStream[] | undefined;
  /** The queue that holds the entry, which is also the connection's state. */
  queue: LinkedQueue<Entry>;
  resetTimeUs: number;
}

type Entry = FlowEntry<Connection>;

export class TcpDecoder {
  readonly #table = new FlowTable<Connection>({ isBidirectional: true });
  /** Least recently used first. */
  readonly #open = new LinkedQueue<Entry>();
  readonly #reset = new LinkedQueue<Entry>();
  readonly #closed = new LinkedQueue<Entry>();
  readonly #context: StreamContext;

  constructor(sink: CaptureSink, counters: SkipCounters) {
    this.#context = { sink, counters, blockedStreams: new Set(), queuedBytes: 0 };
  }

  /** Returns the skip reason, if there is one. */
  decodeSegment(packet: Packet): string | undefined {
    if (!packet.hasBytes(REQUIRED_HEADER_BYTES)) return INCOMPLETE_HEADER;
    const { view, offset, endpoints } = packet;
    const headerBytes = 4 * (view.getUint8(offset + 12) >> 4);
    packet.offset += headerBytes;
    const length = packet.wireEnd - packet.offset;
    if (headerBytes < 20 || length < 0) return "TCP segments with an invalid header length";
    const flags = view.getUint8(offset + 13);
    const sequence = (view.getInt32(offset + 4) + (flags & SYN ? 1 : 0)) | 0;
    const acknowledgment = view.getInt32(offset + 8);
    endpoints.setPorts(view.getUint16(offset), view.getUint16(offset + 2));

    let entry = this.#table.findEntry(endpoints);
    if (!entry) {
      if (flags & RST || (length === 0 && !(flags & SYN))) return undefined;
      entry = this.#addConnection(endpoints);
    }
    const connection = entry.value;
    const side = endpoints.matchesKey(entry.key, false) ? 0 : 1;
    if (flags & RST) {
      this.#handleReset(entry, side, sequence, acknowledgment, flags, packet.timeUs);
      return undefined;
    }
    if (flags & SYN) {
      if (this.#isNewHandshake(connection, side, sequence, acknowledgment, flags)) {
        this.#restartConnection(entry, endpoints, side);
      }
      connection.streams[side].startAt(sequence, true);
      if (flags & ACK) connection.streams[1 - side].startAt(acknowledgment, true);
    } else if (!isPartOfStream(connection.streams[side], sequence, length)) {
      if (length === 0) return undefined;
      const previous = connection.previousStreams?.[side];
      if (previous?.coversSequence(sequence) && !previous.hasNewData(sequence, length)) {
        return RETRANSMISSION;
      }
      this.#restartConnection(entry, endpoints, side);
    }

    const stream = connection.streams[side];
    const peerStream = connection.streams[1 - side];
    // The acknowledgment comes first, so that a call that waits behind a gap is delivered before its reply.
    if (flags & ACK) peerStream.handleAcknowledgment(acknowledgment);
    if (length > 0 || flags & FIN) {
      // A first segment of one byte is a keep-alive, which repeats the previous sequence number.
      stream.startAt(length === 1 ? (sequence + 1) | 0 : sequence, false);
      stream.addSegment(packet, sequence, (flags & FIN) !== 0);
    }
    if (connection.queue === this.#open) {
      if (stream.isEnded && peerStream.isEnded) this.#closeConnection(entry);
      else this.#moveEntry(entry, this.#open);
    }
    return undefined;
  }

  closeResetConnections(timeUs: number): void {
    for (let entry = this.#reset.first; entry; entry = this.#reset.first) {
      if (Math.abs(timeUs - entry.value.resetTimeUs) <= RESET_LINGER_US) return;
      this.#closeConnection(entry);
    }
  }

  closeAll(): void {
    for (const queue of [this.#reset, this.#open]) {
      while (queue.first) this.#closeConnection(queue.first);
    }
  }

  #handleReset(
    entry: Entry,
    side: number,
    sequence: number,
    acknowledgment: number,
    flags: number,
    timeUs: number,
  ): void {
    const { streams, queue } = entry.value;
    // The receiver ignores an RST outside its window. One that rejects a segment may have the sequence number 0.
    const isValid =
      !streams[side].isStarted ||
      streams[side].coversSequence(sequence) ||
      ((flags & ACK) !== 0 && streams[1 - side].coversSequence(acknowledgment));
    if (queue !== this.#open || !isValid) return;
    entry.value.resetTimeUs = timeUs;
    this.#moveEntry(entry, this.#reset);
  }

  /** False if a SYN belongs to the handshake of `connection`, or is a retransmission. */
  #isNewHandshake(
    connection: Connection,
    side: number,
    sequence: number,
    acknowledgment: number,
    flags: number,
  ): boolean {
    const stream = connection.streams[side];
    const peerStream = connection.streams[1 - side];
    if (!(flags & ACK) && connection.queue !== this.#open) return true;
    if (stream.isStarted) return stream.startSequence !== sequence;
    if (stream.isEnded) return true;
    if (!peerStream.isStarted) return false;
    // With TCP Fast Open, a SYN-ACK also acknowledges the data of the SYN.
    if (flags & ACK) return (acknowledgment - peerStream.startSequence) >>> 0 > peerStream.position;
    // A simultaneous open.
    return !peerStream.isFromStart || peerStream.position > 0;
  }

  #createStreams(endpoints: Endpoints): TcpStream[] {
    return endpoints.createFlows().map((flow) => new TcpStream(flow, this.#context));
  }

  #addConnection(endpoints: Endpoints): Entry {
    const streams = this.#createStreams(endpoints);
    const connection = { streams, previousStreams: undefined, queue: this.#open, resetTimeUs: 0 };
    const entry = this.#table.addEntry(endpoints, connection);
    this.#open.push(entry);
    this.#evictExcessConnection();
    return entry;
  }

  /** Ends the connection of `entry`, and starts another on the same ports. */
  #restartConnection(entry: Entry, endpoints: Endpoints, side: number): void {
    const connection = entry.value;
    for (const stream of connection.streams) stream.closeStream();
    connection.previousStreams = connection.streams;
    connection.streams = this.#createStreams(endpoints);
    if (side === 1) connection.streams.reverse();
    this.#moveEntry(entry, this.#open);
    this.#evictExcessConnection();
  }

  #evictExcessConnection(): void {
    if (this.#open.size + this.#reset.size <= MAX_FLOWS) return;
    if (!this.#reset.first)
      this.#context.counters.add(`idle TCP connections evicted at the limit of ${MAX_FLOWS}`);
    const entry = this.#reset.first ?? this.#open.first;
    if (entry) this.#closeConnection(entry);
  }

  #closeConnection(entry: Entry): void {
    for (const stream of entry.value.streams) stream.closeStream();
    this.#moveEntry(entry, this.#closed);
    const oldest = this.#closed.first;
    if (oldest && this.#closed.size > MAX_CLOSED_CONNECTIONS) {
      this.#closed.remove(oldest);
      this.#table.removeEntry(oldest);
    }
  }

  #moveEntry(entry: Entry, queue: LinkedQueue<Entry>): void {
    entry.value.queue.remove(entry);
    entry.value.queue = queue;
    queue.push(entry);
  }
}

/** False if a segment without SYN belongs to an earlier connection, or to a later one whose handshake is missing. */
function isPartOfStream(stream: TcpStream, sequence: number, length: number): boolean {
  if (!stream.isStarted) return !stream.isEnded;
  if (stream.isEnded && length > 1 && stream.hasNewData(sequence, length)) return false;
  return stream.coversSequence(sequence);
}
