import { CaptureFormatError, type Container } from "./container.ts";
import { IpDecoder } from "./ip.ts";
import { detectPcap } from "./pcap.ts";
import { detectPcapng } from "./pcapng.ts";
import type { CaptureSink } from "./sink.ts";
import type { SkipCounters } from "./skip-counters.ts";

const MAGIC_BYTES = 4;
const NOT_A_CAPTURE = "not a pcap or pcapng capture";

/** Parses an uncompressed capture from chunks of any size. It does no I/O. */
export class CaptureParser {
  readonly #decoder: IpDecoder;
  readonly #counters: SkipCounters;
  #container: Container | undefined;
  /** Starts with the `#pendingBytes` of an incomplete record. */
  #bytes = new Uint8Array(0);
  #view = new DataView(this.#bytes.buffer);
  #pendingBytes = 0;
  /** The remaining length of a block that is skipped. */
  #skipBytes = 0;
  /** The offset of the next record in the capture. */
  #recordOffset = 0;

  constructor(sink: CaptureSink, counters: SkipCounters) {
    this.#decoder = new IpDecoder(sink, counters);
    this.#counters = counters;
  }

  /** The time of the last packet. */
  get timeUs(): number {
    return this.#decoder.packet.timeUs;
  }

  /** Does not retain `chunk`. Throws a `CaptureFormatError` if the input is not a capture, or is corrupt. */
  parseChunk(chunk: Uint8Array): void {
    const skippedBytes = Math.min(this.#skipBytes, chunk.length);
    this.#skipBytes -= skippedBytes;
    this.#appendBytes(chunk.subarray(skippedBytes));
    const end = this.#pendingBytes;
    if (end < MAGIC_BYTES) return;
    this.#container ??= this.#detectContainer();
    let start = 0;
    try {
      while (start < end) {
        // IP reassembly points the packet at another buffer.
        this.#decoder.packet.setBuffer(this.#bytes, this.#view);
        const length = this.#container.readRecord(this.#view, start, end);
        if (length === 0) break;
        start += length;
        this.#recordOffset += length;
      }
    } catch (error) {
      if (!(error instanceof CaptureFormatError)) throw error;
      throw new CaptureFormatError(`invalid capture at byte ${this.#recordOffset}: ${error.message}`);
    }
    if (start > 0) this.#bytes.copyWithin(0, start, end);
    this.#pendingBytes = Math.max(end - start, 0);
    this.#skipBytes = Math.max(start - end, 0);
  }

  /** Reports input that has ended inside a record, or before a magic number. */
  checkComplete(): void {
    if (!this.#container) {
      throw new CaptureFormatError(`${NOT_A_CAPTURE}: the input has only ${this.#pendingBytes} bytes`);
    }
    if (this.#pendingBytes + this.#skipBytes > 0) {
      this.#counters.add("incomplete records at the end of a truncated capture");
    }
  }

  /** Delivers all out-of-order data, and ends every stream. */
  endStreams(): void {
    this.#decoder.endCapture();
  }

  #appendBytes(chunk: Uint8Array): void {
    const length = this.#pendingBytes + chunk.length;
    if (length > this.#bytes.length) {
      const bytes = new Uint8Array(2 * length);
      bytes.set(this.#bytes.subarray(0, this.#pendingBytes));
      this.#bytes = bytes;
      this.#view = new DataView(bytes.buffer);
    }
    this.#bytes.set(chunk, this.#pendingBytes);
    this.#pendingBytes = length;
  }

  #detectContainer(): Container {
    const container =
      detectPcap(this.#view, this.#decoder) ?? detectPcapng(this.#view, this.#decoder, this.#counters);
    if (container) return container;
    const magic = this.#bytes.subarray(0, MAGIC_BYTES).toHex();
    throw new CaptureFormatError(
      `${NOT_A_CAPTURE}: unknown magic number 0x${magic} (convert other capture formats with 'editcap -F pcapng')`,
    );
  }
}
