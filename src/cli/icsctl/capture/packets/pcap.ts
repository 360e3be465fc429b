// The pcap format: draft-ietf-opsawg-pcap.

import { CaptureFormatError, type Container, checkRecordLength, type PacketDecoder } from "./container.ts";

const FILE_HEADER_BYTES = 24;
const HAS_FCS_LENGTH = 0x0400_0000;

interface Variant {
  readonly recordHeaderBytes: number;
  readonly ticksPerUs: number;
}

const VARIANTS = new Map<number, Variant>([
  [0xa1b2_c3d4, { recordHeaderBytes: 16, ticksPerUs: 1 }],
  [0xa1b2_3c4d, { recordHeaderBytes: 16, ticksPerUs: 1000 }],
  // The "modified" format adds an interface index, a protocol and a packet type to each record.
  [0xa1b2_cd34, { recordHeaderBytes: 24, ticksPerUs: 1 }],
]);

/** Returns undefined unless `view` starts with a pcap magic number. */
export function detectPcap(view: DataView, decoder: PacketDecoder): Container | undefined {
  for (const isLittleEndian of [true, false]) {
    const variant = VARIANTS.get(view.getUint32(0, isLittleEndian));
    if (variant) return new PcapContainer(variant, isLittleEndian, decoder);
  }
  return undefined;
}

class PcapContainer implements Container {
  readonly #variant: Variant;
  readonly #isLittleEndian: boolean;
  readonly #decoder: PacketDecoder;
  #hasFileHeader = false;
  #maySwapLengths = false;
  #fcsBytes = 0;

  constructor(variant: Variant, isLittleEndian: boolean, decoder: PacketDecoder) {
    this.#variant = variant;
    this.#isLittleEndian = isLittleEndian;
    this.#decoder = decoder;
  }

  readRecord(view: DataView, start: number, end: number): number {
    if (!this.#hasFileHeader) return end - start < FILE_HEADER_BYTES ? 0 : this.#readFileHeader(view, start);
    const { recordHeaderBytes, ticksPerUs } = this.#variant;
    if (end - start < recordHeaderBytes) return 0;
    const isLittleEndian = this.#isLittleEndian;
    let capturedLength = view.getUint32(start + 8, isLittleEndian);
    let wireLength = view.getUint32(start + 12, isLittleEndian);
    if (this.#maySwapLengths && capturedLength > wireLength) {
      [capturedLength, wireLength] = [wireLength, capturedLength];
    }
    checkRecordLength(capturedLength);
    if (end - start < recordHeaderBytes + capturedLength) return 0;
    this.#decoder.packet.timeUs =
      view.getUint32(start, isLittleEndian) * 1e6 +
      Math.floor(view.getUint32(start + 4, isLittleEndian) / ticksPerUs);
    this.#decoder.decodeFrame(start + recordHeaderBytes, capturedLength, wireLength, this.#fcsBytes);
    return recordHeaderBytes + capturedLength;
  }

  #readFileHeader(view: DataView, start: number): number {
    const major = view.getUint16(start + 4, this.#isLittleEndian);
    const minor = view.getUint16(start + 6, this.#isLittleEndian);
    if (major !== 2) throw new CaptureFormatError(`unsupported pcap version ${major}.${minor}: expected 2.x`);
    // Before version 2.4, writers stored the two lengths of a record in either order.
    this.#maySwapLengths = minor < 4;
    const linkField = view.getUint32(start + 20, this.#isLittleEndian);
    this.#decoder.packet.linkType = linkField & 0xffff;
    this.#fcsBytes = linkField & HAS_FCS_LENGTH ? 2 * (linkField >>> 28) : 0;
    this.#hasFileHeader = true;
    return FILE_HEADER_BYTES;
  }
}
