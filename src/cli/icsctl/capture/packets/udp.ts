import { LinkedQueue } from "../../../../util/linked-queue.ts";
import { type FlowEntry, FlowTable } from "./flow-table.ts";
import { MAX_FLOWS } from "./limits.ts";
import { INCOMPLETE_HEADER, type Packet } from "./packet.ts";
import type { CaptureSink, Flow } from "./sink.ts";
import type { SkipCounters } from "./skip-counters.ts";

const HEADER_BYTES = 8;

/** Decodes UDP (RFC 768), and gives both directions of a port pair the same `connection`. */
export class UdpDecoder {
  readonly #table = new FlowTable<[Flow, Flow]>({ isBidirectional: true });
  /** Least recently used first. */
  readonly #entries = new LinkedQueue<FlowEntry<[Flow, Flow]>>();
  readonly #sink: CaptureSink;
  readonly #counters: SkipCounters;

  constructor(sink: CaptureSink, counters: SkipCounters) {
    this.#sink = sink;
    this.#counters = counters;
  }

  /** Returns the skip reason, if there is one. */
  decodeDatagram(packet: Packet): string | undefined {
    if (!packet.hasBytes(HEADER_BYTES)) return INCOMPLETE_HEADER;
    const { view, offset, endpoints } = packet;
    // The length is 0 in a jumbogram (RFC 2675).
    const length = view.getUint16(offset + 4) || packet.wireEnd - offset;
    if (length < HEADER_BYTES || offset + length > packet.wireEnd)
      return "UDP datagrams with an invalid length";
    endpoints.setPorts(view.getUint16(offset), view.getUint16(offset + 2));
    let entry = this.#table.findEntry(endpoints);
    if (entry) this.#entries.remove(entry);
    else entry = this.#table.addEntry(endpoints, endpoints.createFlows());
    this.#entries.push(entry);
    const oldest = this.#entries.first;
    if (oldest && this.#entries.size > MAX_FLOWS) {
      this.#entries.remove(oldest);
      this.#table.removeEntry(oldest);
      this.#counters.add(`idle UDP flows evicted at the limit of ${MAX_FLOWS}`);
    }
    const flow = entry.value[endpoints.matchesKey(entry.key, false) ? 0 : 1];
    const bytes = packet.bytes.subarray(offset + HEADER_BYTES, Math.min(offset + length, packet.capturedEnd));
    this.#sink.onDatagram(flow, bytes, packet.timeUs, length - HEADER_BYTES);
    return undefined;
  }
}
