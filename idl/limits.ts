/** The maximum size of one source file. */
export const MAX_FILE_BYTES = 16 * 1024 * 1024;

/** The maximum nesting depth of includes, brackets, namespaces, macro calls in arguments, and operators. */
export const MAX_NESTING = 100;

/** The maximum number of characters that macros and repeated includes may add to one compilation. */
export const MAX_EXPANSION_CHARS = 4_000_000;

/** The maximum depth of types that contain one another by value, including typedefs. */
export const MAX_TYPE_DEPTH = 200;

/** The maximum number of values in a zero-size type. */
export const MAX_EMPTY_VALUES = 256;

/** The maximum bit width of a constant, and of each intermediate result. */
export const MAX_CONSTANT_BITS = 256;

/** The maximum number of errors that one compilation reports. */
export const MAX_ERRORS = 100;

/** The maximum length of one value expression in a sample program. */
export const MAX_SAMPLE_CHARS = 20_000;
