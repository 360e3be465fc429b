// The heap sizes of V8's values on a 64-bit platform without pointer compression, which is how Node is built.
// idl/emit/heap-costs.slow.test.ts compares the resulting estimates with the measured heap.

/** One array element or object property. */
export const SLOT_BYTES = 8;
/** An object without its properties. */
export const OBJECT_BYTES = 24;
/** A number that is not a signed 32-bit integer, outside an array of numbers. */
export const HEAP_NUMBER_BYTES = 16;
export const BIGINT_BYTES = 24;

/** An array with no backing store, such as `[]`. */
export const EMPTY_ARRAY_BYTES = 32;
/** An array and the header of its backing store. */
export const ARRAY_BYTES = 48;
/** The spare capacity that an array gets when its first element is appended. */
export const ARRAY_GROWTH_BYTES = 152;
/** The amortized size of one element of an array whose capacity grows by a factor of 1.5. */
export const GROWING_SLOT_BYTES = 12;

/** A flat string without its characters, including alignment. */
export const STRING_BYTES = 24;
/** A substring that refers to its parent string. */
export const SLICED_STRING_BYTES = 32;

/** A `Uint8Array` and its `ArrayBuffer`, without the payload. */
export const TYPED_ARRAY_BYTES = 224;
/** V8 keeps a payload of up to this size on its own heap. */
export const MAX_ON_HEAP_PAYLOAD_BYTES = 64;
/** The native memory overhead of an off-heap payload. */
export const BACKING_STORE_BYTES = 192;

/** For a codec that declares no costs: the cost of each input byte outside a string or opaque payload. */
export const DEFAULT_BYTES_PER_INPUT_BYTE = 16;
/** For a codec that declares no costs: the additional cost of each value that it returns. */
export const DEFAULT_VALUE_BYTES = 128;
