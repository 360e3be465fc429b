// The pcapng format: draft-ietf-opsawg-pcapng.

import { CaptureFormatError, type Container, checkRecordLength, type PacketDecoder } from "./container.ts";
import { MAX_INTERFACES } from "./limits.ts";
import type { SkipCounters } from "./skip-counters.ts";

const SECTION_HEADER = 0x0a0d_0d0a;
const INTERFACE_DESCRIPTION = 1;
const OBSOLETE_PACKET = 2;
const SIMPLE_PACKET = 3;
const ENHANCED_PACKET = 6;
/** Name resolution, interface statistics and decryption secrets, none of which is traffic. */
const METADATA_BLOCKS = [4, 5, 10];
const BYTE_ORDER_MAGIC = 0x1a2b_3c4d;
/** The type, the length and the trailing length. */
const EMPTY_BLOCK_BYTES = 12;

const END_OF_OPTIONS = 0;
const EPB_FLAGS = 2;
const IF_TSRESOL = 9;
const IF_FCSLEN = 13;
const IF_TSOFFSET = 14;

interface Interface {
  readonly linkType: number;
  readonly snapLength: number;
  readonly fcsBytes: number;
  /** A tick lasts `multiplier / divisor` microseconds. Both are exact in floating point, unlike 0.001. */
  readonly multiplier: number;
  readonly divisor: number;
  readonly offsetUs: number;
}

/** Returns undefined unless `view` starts with the type of a section header block. */
export function detectPcapng(
  view: DataView,
  decoder: PacketDecoder,
  counters: SkipCounters,
): Container | undefined {
  return view.getUint32(0) === SECTION_HEADER ? new PcapngContainer(decoder, counters) : undefined;
}

/** Returns the length of a block of `type` without packet data and options, or 0 if the type is not decoded. */
function getFixedLength(type: number): number {
  switch (type) {
    case ENHANCED_PACKET:
    case OBSOLETE_PACKET:
      return 32;
    case SIMPLE_PACKET:
      return 16;
    case INTERFACE_DESCRIPTION:
      return 20;
    case SECTION_HEADER:
      return 28;
    default:
      return 0;
  }
}

/** Divides the two words separately, because a count of nanoseconds exceeds 2^53. */
function convertTimestamp(high: number, low: number, { multiplier, divisor, offsetUs }: Interface): number {
  const quotient = Math.floor(high / divisor);
  const remainder = high - quotient * divisor;
  const timeUs =
    Math.floor(quotient * 2 ** 32 * multiplier) +
    Math.floor(((remainder * 2 ** 32 + low) * multiplier) / divisor);
  return Math.min(Math.max(timeUs + offsetUs, 0), Number.MAX_SAFE_INTEGER);
}

function padLength(length: number): number {
  return (length + 3) & ~3;
}

class PcapngContainer implements Container {
  readonly #decoder: PacketDecoder;
  readonly #counters: SkipCounters;
  #isLittleEndian = true;
  #interfaces: Interface[] = [];

  constructor(decoder: PacketDecoder, counters: SkipCounters) {
    this.#decoder = decoder;
    this.#counters = counters;
  }

  readRecord(view: DataView, start: number, end: number): number {
    if (end - start < EMPTY_BLOCK_BYTES) return 0;
    const type = view.getUint32(start, this.#isLittleEndian);
    if (type === SECTION_HEADER) this.#readByteOrder(view, start + 8);
    const length = view.getUint32(start + 4, this.#isLittleEndian);
    const fixedLength = getFixedLength(type);
    const minLength = Math.max(fixedLength, EMPTY_BLOCK_BYTES);
    if (length < minLength || length % 4 !== 0) {
      throw new CaptureFormatError(
        `invalid block length ${length}: expected a multiple of 4 that is at least ${minLength}`,
      );
    }
    if (fixedLength === 0) {
      if (!METADATA_BLOCKS.includes(type)) this.#counters.add("pcapng blocks of an unknown type");
      return length;
    }
    checkRecordLength(length);
    if (end - start < length) return 0;
    const bodyEnd = start + length - 4;
    const trailingLength = view.getUint32(bodyEnd, this.#isLittleEndian);
    if (trailingLength !== length) {
      throw new CaptureFormatError(
        `block length ${length} differs from its trailing length ${trailingLength}`,
      );
    }
    if (type === SECTION_HEADER) this.#readSectionHeader(view, start);
    else if (type === INTERFACE_DESCRIPTION) this.#readInterface(view, start, bodyEnd);
    else if (type === SIMPLE_PACKET) this.#readSimplePacket(view, start, bodyEnd);
    else this.#readPacket(view, start, bodyEnd, type);
    return length;
  }

  #readByteOrder(view: DataView, offset: number): void {
    this.#isLittleEndian = view.getUint32(offset, true) === BYTE_ORDER_MAGIC;
    if (view.getUint32(offset, this.#isLittleEndian) !== BYTE_ORDER_MAGIC) {
      throw new CaptureFormatError("the pcapng section header has no byte-order magic");
    }
  }

  #readSectionHeader(view: DataView, start: number): void {
    const major = view.getUint16(start + 12, this.#isLittleEndian);
    if (major !== 1) throw new CaptureFormatError(`unsupported pcapng major version ${major}: expected 1`);
    this.#interfaces = [];
  }

  #readInterface(view: DataView, start: number, end: number): void {
    if (this.#interfaces.length === MAX_INTERFACES) {
      throw new CaptureFormatError(`the pcapng section has more than ${MAX_INTERFACES} interfaces`);
    }
    const resolutionIndex = this.#findOption(view, start + 16, end, IF_TSRESOL, 1);
    const offsetIndex = this.#findOption(view, start + 16, end, IF_TSOFFSET, 8);
    const fcsIndex = this.#findOption(view, start + 16, end, IF_FCSLEN, 1);
    const resolution = resolutionIndex < 0 ? 6 : view.getUint8(resolutionIndex);
    const isBinary = resolution >= 0x80;
    const fcsLength = fcsIndex < 0 ? 0 : view.getUint8(fcsIndex);
    this.#interfaces.push({
      linkType: view.getUint16(start + 8, this.#isLittleEndian),
      snapLength: view.getUint32(start + 12, this.#isLittleEndian) || Infinity,
      // The specification's text counts bits, and its example counts bytes.
      fcsBytes: fcsLength < 8 ? fcsLength : fcsLength >> 3,
      multiplier: isBinary ? 1e6 / 2 ** (resolution - 0x80) : 10 ** Math.max(6 - resolution, 0),
      divisor: isBinary ? 1 : 10 ** Math.max(resolution - 6, 0),
      offsetUs: offsetIndex < 0 ? 0 : Number(view.getBigInt64(offsetIndex, this.#isLittleEndian)) * 1e6,
    });
  }

  #readPacket(view: DataView, start: number, end: number, type: number): void {
    const isLittleEndian = this.#isLittleEndian;
    const source = this.#selectInterface(
      type === OBSOLETE_PACKET
        ? view.getUint16(start + 8, isLittleEndian)
        : view.getUint32(start + 8, isLittleEndian),
    );
    if (!source) return;
    const dataStart = start + 28;
    const capturedLength = view.getUint32(start + 20, isLittleEndian);
    if (capturedLength > end - dataStart) {
      this.#counters.add("pcapng packets that are longer than their block");
      return;
    }
    this.#decoder.packet.timeUs = convertTimestamp(
      view.getUint32(start + 12, isLittleEndian),
      view.getUint32(start + 16, isLittleEndian),
      source,
    );
    const flagsIndex = this.#findOption(view, dataStart + padLength(capturedLength), end, EPB_FLAGS, 4);
    const fcsBytes = flagsIndex < 0 ? 0 : (view.getUint32(flagsIndex, isLittleEndian) >>> 5) & 15;
    const wireLength = view.getUint32(start + 24, isLittleEndian);
    this.#decoder.decodeFrame(dataStart, capturedLength, wireLength, fcsBytes || source.fcsBytes);
  }

  /** A simple packet has no timestamp, so it keeps that of the previous packet. */
  #readSimplePacket(view: DataView, start: number, end: number): void {
    const source = this.#selectInterface(0);
    if (!source) return;
    const dataStart = start + 12;
    const wireLength = view.getUint32(start + 8, this.#isLittleEndian);
    const capturedLength = Math.min(wireLength, source.snapLength, end - dataStart);
    this.#decoder.decodeFrame(dataStart, capturedLength, wireLength, source.fcsBytes);
  }

  #selectInterface(index: number): Interface | undefined {
    const source = this.#interfaces.at(index);
    if (source) this.#decoder.packet.linkType = source.linkType;
    else this.#counters.add("pcapng packets of an undeclared interface");
    return source;
  }

  /** Returns the offset of the value of the option with `code` and `valueLength`, or -1. */
  #findOption(view: DataView, start: number, end: number, code: number, valueLength: number): number {
    for (let offset = start; offset + 4 + valueLength <= end;) {
      const actualCode = view.getUint16(offset, this.#isLittleEndian);
      const actualLength = view.getUint16(offset + 2, this.#isLittleEndian);
      if (actualCode === END_OF_OPTIONS) break;
      if (actualCode === code && actualLength === valueLength) return offset + 4;
      offset += 4 + padLength(actualLength);
    }
    return -1;
  }
}
