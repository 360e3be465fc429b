import type { Slice } from "./transport.ts";

/** Small, because one retained copy keeps its whole slab allocated. */
const SLAB_BYTES = 8 * 1024;
export const MAX_SLAB_COPY_BYTES: number = SLAB_BYTES / 4;
/** Up to this size, a copy loop is faster than `set` with a `subarray`. */
const LOOP_COPY_BYTES = 160;

/** Packs small copies into slabs that are never reused, since an `ArrayBuffer` costs as much as a whole call. */
export class SliceCopier {
  private slab = new Uint8Array(0);
  private slabView = new DataView(this.slab.buffer);
  private position = 0;

  /** Returns a retainable copy of the `length` bytes at `start`. `view` covers the same memory as `bytes`. */
  copyBytes(bytes: Uint8Array, view: DataView, start: number, length: number): Slice {
    if (length > MAX_SLAB_COPY_BYTES) {
      const copy = new Uint8Array(bytes.subarray(start, start + length));
      const copyView = new DataView(copy.buffer);
      return { bytes: copy, view: copyView, start: 0, end: length, retainable: true, isExclusive: true };
    }
    if (this.position + length > this.slab.length) {
      this.slab = new Uint8Array(SLAB_BYTES);
      this.slabView = new DataView(this.slab.buffer);
      this.position = 0;
    }
    const { slab, slabView, position: at } = this;
    if (length > LOOP_COPY_BYTES || length % 4 !== 0) slab.set(bytes.subarray(start, start + length), at);
    else
      for (let index = 0; index < length; index += 4)
        slabView.setInt32(at + index, view.getInt32(start + index, true), true);
    this.position += length;
    return { bytes: slab, view: slabView, start: at, end: at + length, retainable: true, isExclusive: false };
  }
}
