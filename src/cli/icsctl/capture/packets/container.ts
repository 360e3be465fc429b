import { MAX_RECORD_BYTES } from "./limits.ts";
import type { Packet } from "./packet.ts";

/** The input is not a capture, or is corrupt. */
export class CaptureFormatError extends Error {}

/** A capture file format. */
export interface Container {
  /**
   * Decodes the header, record or block at `start`, of which `view` holds the bytes up to `end`. Returns its length,
   * or 0 if more bytes are required. The length of a block that is skipped may extend past `end`.
   */
  readRecord(view: DataView, start: number, end: number): number;
}

/** Receives each packet of a container. */
export interface PacketDecoder {
  readonly packet: Packet;
  /** Decodes `packet`, whose buffer, time and link type are set. `fcsBytes` of `wireLength` are a checksum. */
  decodeFrame(offset: number, capturedLength: number, wireLength: number, fcsBytes: number): void;
}

export function checkRecordLength(length: number): void {
  if (length > MAX_RECORD_BYTES) {
    throw new CaptureFormatError(`record length ${length} exceeds the maximum of ${MAX_RECORD_BYTES} bytes`);
  }
}
