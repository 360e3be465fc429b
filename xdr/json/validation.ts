// Checks values with the `write` function of their binary codec, so that each rule is implemented once.
import type { Codec } from "../codec.ts";
import { type Step, within, XdrError } from "../error.ts";
import { MAX_ENCODED_BYTES, UNBOUNDED } from "../limits.ts";
import { Writer } from "../writer.ts";
import { createJsonError } from "./converter.ts";

const MAX_RETAINED_BYTES = 4 * 1024 * 1024;

/** Skips the UTF-8 encoding of strings that are certainly valid, which costs more than their JSON serialization. */
class ValidationWriter extends Writer {
  /** An upper bound of the encoded size of the skipped strings. */
  skippedBytes = 0;
  /** A hand-written codec may inspect its output, so nothing is skipped inside one. */
  private isOutputRequired = false;

  override string(value: string, bound: number = UNBOUNDED, step?: Step): void {
    const maxByteCount = typeof value === "string" ? value.length * 3 : Number.POSITIVE_INFINITY;
    if (this.isOutputRequired || maxByteCount > bound || !String.prototype.isWellFormed.call(value))
      super.string(value, bound, step);
    else this.skippedBytes += maxByteCount + 8;
  }

  override value<T>(codec: Pick<Codec<T>, "heapBytes" | "write">, value: T, step?: Step): void {
    const { isOutputRequired } = this;
    this.isOutputRequired ||= codec.heapBytes === undefined;
    super.value(codec, value, step);
    this.isOutputRequired = isOutputRequired;
  }
}

// Undefined while the writer is in use, so that a reentrant call from a getter allocates a new one.
let idleWriter: ValidationWriter | undefined;

function isCertainlyValid<T>(codec: Codec<T>, value: T): boolean {
  const writer = idleWriter ?? new ValidationWriter();
  idleWriter = undefined;
  try {
    writer.value(codec, value);
  } catch {
    return false;
  }
  const maxByteCount = writer.pos + writer.skippedBytes;
  writer.reset();
  writer.skippedBytes = 0;
  if (writer.bytes.length <= MAX_RETAINED_BYTES) idleWriter = writer;
  return maxByteCount <= MAX_ENCODED_BYTES;
}

/** Returns `value`, or throws the error of `codec.encode(value)` without its byte offset. */
export function validateValue<T>(codec: Codec<T>, value: T): T {
  if (isCertainlyValid(codec, value)) return value;
  try {
    codec.encode(value);
  } catch (error) {
    throw error instanceof XdrError ? within(createJsonError(error.reason), error.path) : error;
  }
  return value;
}
