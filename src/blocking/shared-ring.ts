/** A power of two, so that the positions may overflow. */
export const RING_BYTES = 256 * 1024;

const READ_POSITION = 0;
/** In a different cache line from the read position, because different threads write them. */
const WRITE_POSITION = 16;
const HEADER_BYTES = 128;

export function allocateRing(): SharedArrayBuffer {
  return new SharedArrayBuffer(HEADER_BYTES + RING_BYTES);
}

/** A byte queue in shared memory, for one producer and one consumer. A position is a byte count modulo 2^32. */
export class SharedRing {
  private readonly positions: Int32Array;
  private readonly bytes: Uint8Array;

  constructor(memory: SharedArrayBuffer) {
    this.positions = new Int32Array(memory, 0, HEADER_BYTES / 4);
    this.bytes = new Uint8Array(memory, HEADER_BYTES);
  }

  get writePosition(): number {
    return Atomics.load(this.positions, WRITE_POSITION);
  }

  /** Appends all of `data`, or returns false if it exceeds the free capacity. */
  appendBytes(data: Uint8Array): boolean {
    const start = this.writePosition;
    const usedBytes = (start - Atomics.load(this.positions, READ_POSITION)) | 0;
    if (data.length > RING_BYTES - usedBytes) return false;
    const offset = start & (RING_BYTES - 1);
    const contiguousBytes = RING_BYTES - offset;
    if (data.length <= contiguousBytes) {
      this.bytes.set(data, offset);
    } else {
      this.bytes.set(data.subarray(0, contiguousBytes), offset);
      this.bytes.set(data.subarray(contiguousBytes));
    }
    Atomics.store(this.positions, WRITE_POSITION, start + data.length);
    return true;
  }

  /** Removes the bytes before the position `end`, and returns a copy. Returns undefined if there are none. */
  removeBytes(end: number): Uint8Array | undefined {
    const start = Atomics.load(this.positions, READ_POSITION);
    const byteCount = (end - start) | 0;
    if (byteCount <= 0) return undefined;
    const offset = start & (RING_BYTES - 1);
    const head = this.bytes.subarray(offset, offset + byteCount);
    // A pooled buffer, because a new `ArrayBuffer` costs more than the rest of a small message.
    const copy = Buffer.allocUnsafe(byteCount);
    copy.set(head);
    if (head.length < byteCount) copy.set(this.bytes.subarray(0, byteCount - head.length), head.length);
    Atomics.store(this.positions, READ_POSITION, end);
    return copy;
  }
}
