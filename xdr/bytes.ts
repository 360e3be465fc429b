/** Returns true if `value` is a `Uint8Array`, including one from another realm (an iframe or a `vm` context). */
export function isUint8Array(value: unknown): value is Uint8Array {
  return value instanceof Uint8Array || hasUint8ArrayTag(value);
}

// A separate function, so that `isUint8Array` is small enough for V8 to inline at every call site.
function hasUint8ArrayTag(value: unknown): boolean {
  return ArrayBuffer.isView(value) && (value as Uint8Array)[Symbol.toStringTag] === "Uint8Array";
}

const { set } = Uint8Array.prototype;

/** Equivalent to `target.set(source, offset)`, without the method lookup that V8 repeats on each call. */
export function copyInto(target: Uint8Array, source: Uint8Array, offset: number): void {
  set.call(target, source, offset);
}

/** Returns a `Uint8Array` that shares `length` bytes of `view`, from offset `start`. */
export function createView(view: DataView, start: number, length: number): Uint8Array {
  return new Uint8Array(view.buffer, view.byteOffset + start, length);
}

/** True if `Buffer` is available. `Buffer` transcodes text faster than `TextEncoder` and `TextDecoder`. */
export const HAS_BUFFER = typeof Buffer === "function";

/** Returns a `Buffer` that shares `length` bytes of `view`, from offset `start`. Requires `HAS_BUFFER`. */
export function createBufferView(view: DataView, start: number, length: number): Buffer {
  return Buffer.from(view.buffer, view.byteOffset + start, length);
}

/** Copies `source` into a new `ArrayBuffer`. */
export function cloneBytes(source: Uint8Array): Uint8Array<ArrayBuffer> {
  return new Uint8Array(source);
}

/** Up to this size, copying through `scratch` is faster than allocating a view of the source. */
const SCRATCH_BYTES = 64;
const scratch = /* @__PURE__ */ new DataView(/* @__PURE__ */ new ArrayBuffer(SCRATCH_BYTES));
const scratchPrefixViews = /* @__PURE__ */ Array.from({ length: SCRATCH_BYTES + 1 }, (_, size) =>
  createView(scratch, 0, size),
);

/**
 * Copies `length` bytes of `view`, from offset `start`, into a new `ArrayBuffer`. Reads whole 4-byte words, so
 * `view` must include the padding.
 */
export function copyRange(view: DataView, start: number, length: number): Uint8Array<ArrayBuffer> {
  if (length > SCRATCH_BYTES) return new Uint8Array(createView(view, start, length));
  for (let i = 0; i < length; i += 4) scratch.setInt32(i, view.getInt32(start + i, true), true);
  return new Uint8Array(scratchPrefixViews[length]);
}
