import { cloneBytes, copyInto, isUint8Array } from "./bytes.ts";
import { acquireEncoder, releaseEncoder } from "./encoder.ts";
import { describeValue, within, XdrError } from "./error.ts";
import { MAX_ENCODED_BYTES } from "./limits.ts";
import { Reader } from "./reader.ts";
import type { Writer } from "./writer.ts";

/** Encodes and decodes values of one XDR type. Methods throw `XdrError` for an invalid value or input. */
export interface Codec<T> {
  /** The type name, which is the first segment of `XdrError.path`. */
  readonly name: string;
  /**
   * Set only by `icsgen`: the heap size of a decoded value, excluding what `read` charges to the reader. If
   * undefined, the reader charges default costs, and opaques are never passed by reference.
   */
  readonly heapBytes?: number | undefined;
  /** Validates and encodes `value`. The returned array spans its entire `ArrayBuffer`. */
  encode(value: T): Uint8Array<ArrayBuffer>;
  /**
   * Encodes `value` into `target` at `offset` (default 0), and returns the byte count. Other bytes of `target`
   * are not modified. Throws, without modifying `target`, if the encoding does not fit.
   */
  encodeInto(value: T, target: Uint8Array, offset?: number): number;
  /** Decodes `bytes`. Rejects trailing bytes, non-zero padding, and bool values other than 0 and 1. */
  decode(bytes: Uint8Array): T;
  /** Decodes one value from the start of `bytes`. Returns the value and its encoded `length` in bytes. */
  decodePrefix(bytes: Uint8Array): { value: T; length: number };
  /** Appends the encoding of `value` to `writer`, as a member of an enclosing value. */
  write(writer: Writer, value: T): void;
  /** Decodes the next value from `reader`, as a member of an enclosing value. */
  read(reader: Reader): T;
}

/** Up to this size, copying the input is faster than allocating a `DataView` of it. */
const SCRATCH_BYTES = 2048;

/** While a decoder is idle, the input of its reader is `scratch`. */
class Decoder {
  readonly reader = new Reader({ estimateHeap: false });
  readonly scratch = new Uint8Array(SCRATCH_BYTES);
  readonly view = new DataView(this.scratch.buffer);

  constructor() {
    this.openScratch();
  }

  openScratch(): void {
    this.reader.open(this.scratch, this.view, 0, 0, false);
  }
}

// Undefined while the decoder is in use, so that a reentrant call from an extern codec allocates a new one.
let idleDecoder: Decoder | undefined;

function acquireDecoder(bytes: Uint8Array): Decoder {
  if (!isUint8Array(bytes)) throw createArgumentError("a Uint8Array to decode", bytes);
  const decoder = idleDecoder ?? new Decoder();
  idleDecoder = undefined;
  const { length } = bytes;
  if (length > SCRATCH_BYTES) {
    const end = Math.min(length, MAX_ENCODED_BYTES);
    decoder.reader.open(bytes, new DataView(bytes.buffer, bytes.byteOffset, end), 0, end, false);
  } else {
    if (length > 0) copyInto(decoder.scratch, bytes, 0);
    decoder.reader.rewind(length);
  }
  return decoder;
}

function releaseDecoder(decoder: Decoder): void {
  if (decoder.reader.view !== decoder.view) decoder.openScratch();
  idleDecoder = decoder;
}

function checkTarget(target: Uint8Array, offset: number): void {
  if (!isUint8Array(target)) throw createArgumentError("a Uint8Array as target", target);
  if (!Number.isInteger(offset) || offset < 0 || offset > target.length)
    throw createArgumentError(`an integer from 0 to ${target.length} as offset`, offset);
}

function createArgumentError(description: string, value: unknown): XdrError {
  return new XdrError(`expected ${description}, got ${describeValue(value)}`, 0);
}

function createOverflowError(byteCount: number, { length }: Uint8Array, offset: number): XdrError {
  const reason = `the encoding needs ${byteCount} bytes at offset ${offset}, but target has ${length} bytes`;
  return new XdrError(reason, Math.max(length - offset, 0));
}

/**
 * Creates a codec. Used by generated modules and by hand-written `extern` codecs.
 * @param name The type name, used in error paths.
 * @param write Validates `value` and appends its encoding. Throws `writer.error(reason)` to reject it.
 * @param read Decodes one value. Throws `reader.error(reason)` to reject the input.
 * @param heapBytes Reserved for `icsgen`; see `Codec.heapBytes`.
 */
export function defineCodec<T>(
  name: string,
  write: (writer: Writer, value: T) => void,
  read: (reader: Reader) => T,
  heapBytes?: number,
): Codec<T> {
  return {
    name,
    heapBytes,
    write,
    read,
    encode(value) {
      const encoder = acquireEncoder();
      try {
        write(encoder.writer, value);
        return cloneBytes(encoder.getEncoding());
      } catch (error) {
        throw within(error, name);
      } finally {
        releaseEncoder(encoder);
      }
    },
    encodeInto(value, target, offset = 0) {
      const encoder = acquireEncoder();
      try {
        checkTarget(target, offset);
        write(encoder.writer, value);
        const byteCount = encoder.writer.pos;
        if (byteCount > target.length - offset) throw createOverflowError(byteCount, target, offset);
        if (byteCount > 0) copyInto(target, encoder.getEncoding(), offset);
        return byteCount;
      } catch (error) {
        throw within(error, name);
      } finally {
        releaseEncoder(encoder);
      }
    },
    decode(bytes) {
      try {
        const decoder = acquireDecoder(bytes);
        const { reader } = decoder;
        if (bytes.length > reader.end)
          throw reader.error(
            `input length ${bytes.length} exceeds the maximum of ${MAX_ENCODED_BYTES} bytes`,
          );
        const value = read(reader);
        if (reader.pos !== reader.end)
          throw reader.error(`${reader.end - reader.pos} trailing bytes after the value`);
        releaseDecoder(decoder);
        return value;
      } catch (error) {
        throw within(error, name);
      }
    },
    decodePrefix(bytes) {
      try {
        const decoder = acquireDecoder(bytes);
        const result = { value: read(decoder.reader), length: decoder.reader.pos };
        releaseDecoder(decoder);
        return result;
      } catch (error) {
        throw within(error, name);
      }
    },
  };
}
