import { LinkedQueue } from "../../../../util/linked-queue.ts";
import { type FlowEntry, FlowTable } from "./flow-table.ts";
import { FRAGMENT_TIMEOUT_US, MAX_FRAGMENTED_DATAGRAMS, MAX_FRAGMENTS_PER_DATAGRAM } from "./limits.ts";
import type { Packet } from "./packet.ts";
import type { SkipCounters } from "./skip-counters.ts";

const MAX_DATAGRAM_BYTES = 65_535;
const INCOMPLETE = -1;

/** The payload of a fragmented datagram. Instances are reused. */
class Datagram {
  readonly bytes = new Uint8Array(MAX_DATAGRAM_BYTES);
  readonly view = new DataView(this.bytes.buffer);
  /** Sorted by `start`. */
  readonly fragments: { start: number; capturedEnd: number; wireEnd: number }[] = [];
  serialNumber = 0;
  startTimeUs = 0;
  protocol = 0;
  /** Infinite until the last fragment arrives. */
  length = Infinity;

  /** True if the fragment in `packet` contradicts earlier ones, as when the identification has been reused. */
  hasConflict(packet: Packet, start: number, isLast: boolean): boolean {
    const shift = packet.offset - start;
    const wireEnd = packet.wireEnd - shift;
    if (wireEnd > this.length || (isLast && this.length !== Infinity && wireEnd !== this.length)) return true;
    for (const fragment of this.fragments) {
      if (isLast && fragment.wireEnd > wireEnd) return true;
      const overlapEnd = Math.min(fragment.capturedEnd, packet.capturedEnd - shift);
      for (let index = Math.max(fragment.start, start); index < overlapEnd; index++) {
        if (this.bytes[index] !== packet.bytes[index + shift]) return true;
      }
    }
    return false;
  }

  insertFragment(packet: Packet, start: number): void {
    const shift = packet.offset - start;
    this.bytes.set(packet.bytes.subarray(packet.offset, packet.capturedEnd), start);
    const index = this.fragments.findLastIndex((fragment) => fragment.start <= start) + 1;
    const fragment = { start, capturedEnd: packet.capturedEnd - shift, wireEnd: packet.wireEnd - shift };
    this.fragments.splice(index, 0, fragment);
  }

  /** Returns the length of the prefix that the fragments cover. */
  measurePrefix(endField: "capturedEnd" | "wireEnd"): number {
    let end = 0;
    for (const fragment of this.fragments) {
      if (fragment.start > end) break;
      end = Math.max(end, fragment[endField]);
    }
    return end;
  }
}

/** Reassembles IPv4 and IPv6 fragments, which may be reordered, duplicated, overlapping or cut by the snap length. */
export class FragmentReassembler {
  readonly #table = new FlowTable<Datagram>({ isBidirectional: false });
  readonly #entries = new LinkedQueue<FlowEntry<Datagram>>();
  readonly #idleDatagrams: Datagram[] = [];
  readonly #counters: SkipCounters;
  #datagramCount = 0;

  constructor(counters: SkipCounters) {
    this.#counters = counters;
  }

  /**
   * Adds the fragment in `packet`, whose ports hold the identification. If that completes the datagram, points `packet`
   * at the whole payload until the next call, and returns the first fragment's `protocol`. Otherwise returns -1.
   */
  addFragment(packet: Packet, start: number, isLast: boolean, protocol: number): number {
    const end = start + packet.wireEnd - packet.offset;
    if (end > MAX_DATAGRAM_BYTES) {
      this.#counters.add(`IP fragments that end after byte ${MAX_DATAGRAM_BYTES}`);
      return INCOMPLETE;
    }
    let entry = this.#table.findEntry(packet.endpoints);
    if (
      entry &&
      (Math.abs(packet.timeUs - entry.value.startTimeUs) > FRAGMENT_TIMEOUT_US ||
        entry.value.fragments.length === MAX_FRAGMENTS_PER_DATAGRAM ||
        entry.value.hasConflict(packet, start, isLast))
    ) {
      this.#discardDatagram(entry);
      entry = undefined;
    }
    entry ??= this.#startDatagram(packet);
    const datagram = entry.value;
    datagram.insertFragment(packet, start);
    if (start === 0) datagram.protocol = protocol;
    if (isLast) datagram.length = end;
    if (datagram.length === Infinity || datagram.measurePrefix("wireEnd") < datagram.length)
      return INCOMPLETE;
    packet.setBuffer(datagram.bytes, datagram.view);
    packet.offset = 0;
    packet.capturedEnd = datagram.measurePrefix("capturedEnd");
    packet.wireEnd = datagram.measurePrefix("wireEnd");
    this.#releaseDatagram(entry);
    return datagram.protocol;
  }

  discardAll(): void {
    while (this.#entries.first) this.#discardDatagram(this.#entries.first);
  }

  #startDatagram(packet: Packet): FlowEntry<Datagram> {
    const serialNumber = this.#datagramCount++;
    const oldest = this.#entries.first;
    if (oldest && serialNumber - oldest.value.serialNumber >= MAX_FRAGMENTED_DATAGRAMS) {
      this.#discardDatagram(oldest);
    }
    const datagram = this.#idleDatagrams.pop() ?? new Datagram();
    datagram.serialNumber = serialNumber;
    datagram.startTimeUs = packet.timeUs;
    datagram.length = Infinity;
    const entry = this.#table.addEntry(packet.endpoints, datagram);
    this.#entries.push(entry);
    return entry;
  }

  #discardDatagram(entry: FlowEntry<Datagram>): void {
    this.#counters.add("IP fragments that complete no datagram", entry.value.fragments.length);
    this.#releaseDatagram(entry);
  }

  #releaseDatagram(entry: FlowEntry<Datagram>): void {
    this.#table.removeEntry(entry);
    this.#entries.remove(entry);
    entry.value.fragments.length = 0;
    this.#idleDatagrams.push(entry.value);
  }
}
