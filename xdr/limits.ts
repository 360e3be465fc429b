/** The maximum length of a variable-length type that is declared with `<>`. */
export const UNBOUNDED = 0xffff_ffff;

/** The maximum nesting depth of the structs, unions and arrays of a recursive type. */
export const MAX_DEPTH = 2000;

/** The maximum encoding size, chosen so that positions and lengths fit in signed 32-bit integers. */
export const MAX_ENCODED_BYTES = 0x7fff_fffc;

/** The maximum count of zero-size array elements per decoded value, which the input size cannot bound. */
export const MAX_EMPTY_ELEMENTS = 65_536;

/** The minimum size of an opaque that RPC passes by reference. */
export const BY_REFERENCE_BYTES = 16_384;
