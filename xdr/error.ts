/** One segment of an error path: a member name or an array index. */
export type Step = string | number;

const MAX_DISPLAYED_PATH_CHARS = 240;

/** The `offset` of a JSON conversion error, which has no byte position. */
export const NO_OFFSET = -1;

function appendOffset(reason: string, offset: number): string {
  return offset === NO_OFFSET ? reason : `${reason} (at offset ${offset})`;
}

/** Thrown when a value cannot be encoded or an input cannot be decoded. */
export class XdrError extends Error {
  override readonly name = "XdrError";
  /** The error message without the path and the offset. */
  readonly reason: string;
  /** The path of the invalid value, such as `listing.entries[3].name`. */
  path = "";
  /** The byte offset of the invalid value from the start of the encoding, or -1 for a JSON conversion. */
  readonly offset: number;

  constructor(reason: string, offset: number, step?: Step) {
    super(appendOffset(reason, offset));
    this.reason = reason;
    this.offset = offset;
    within(this, step);
  }
}

/** Thrown when the estimated heap size of the decoded values exceeds the reader's `maxHeapBytes`. */
export class HeapLimitError extends XdrError {}

/**
 * Prepends `step` to the `path` of an `XdrError` during stack unwinding, and returns `error` for rethrowing. Any
 * other error, or an undefined `step`, leaves `error` unchanged.
 */
export function within(error: unknown, step: Step | undefined): unknown {
  if (step === undefined || !(error instanceof XdrError)) return error;
  const segment = typeof step === "number" ? `[${step}]` : step;
  const path =
    error.path === "" || error.path.startsWith("[") ? segment + error.path : `${segment}.${error.path}`;
  const halfLength = MAX_DISPLAYED_PATH_CHARS / 2;
  const displayedPath =
    path.length > MAX_DISPLAYED_PATH_CHARS ? `${path.slice(0, halfLength)}…${path.slice(-halfLength)}` : path;
  const message = `${displayedPath}: ${appendOffset(error.reason, error.offset)}`;
  // V8 has already copied the message into `error.stack`, which is what `console.error` prints.
  error.stack = error.stack?.replace(error.message, () => message);
  error.path = path;
  error.message = message;
  return error;
}

/** Describes `value` for an error message, without invoking its methods or including string contents. */
export function describeValue(value: unknown): string {
  if (value === null || value === undefined) return String(value);
  if (typeof value === "number" || typeof value === "boolean") return String(value);
  if (typeof value === "bigint")
    return BigInt.asIntN(128, value) === value ? `${value}n` : "a bigint wider than 128 bits";
  if (typeof value === "object") return Array.isArray(value) ? "an array" : "an object";
  return `a ${typeof value}`;
}
