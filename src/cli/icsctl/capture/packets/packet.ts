import { Endpoints } from "./endpoints.ts";

/** The packet being decoded. One instance is reused for the whole capture, and each layer narrows it. */
export class Packet {
  bytes: Uint8Array = new Uint8Array(0);
  view: DataView = new DataView(this.bytes.buffer);
  /** The offset in `bytes` of the first header that has not been decoded. */
  offset = 0;
  capturedEnd = 0;
  /** The offset at which the packet would end without a snap length. Never less than `capturedEnd`. */
  wireEnd = 0;
  timeUs = 0;
  linkType = 0;
  readonly endpoints = new Endpoints();

  setBuffer(bytes: Uint8Array, view: DataView): void {
    this.bytes = bytes;
    this.view = view;
  }

  hasBytes(byteCount: number): boolean {
    return this.offset + byteCount <= this.capturedEnd;
  }

  /** Excludes everything from the offset `end` on, such as padding or a trailer. */
  limitEnd(end: number): void {
    if (end < this.wireEnd) this.wireEnd = end;
    if (end < this.capturedEnd) this.capturedEnd = end;
  }
}

/** The skip reason for a packet that ends inside a header. */
export const INCOMPLETE_HEADER = "packets that end inside a link, IP, TCP or UDP header";
