import { cloneBytes, copyInto, isUint8Array } from "./bytes.ts";
import { describeValue, type Step, within, XdrError } from "./error.ts";
import { BY_REFERENCE_BYTES, MAX_DEPTH, MAX_ENCODED_BYTES, UNBOUNDED } from "./limits.ts";
import { TextWriter } from "./text/write-text.ts";

const INITIAL_BYTES = 256;
/** Up to this size, a loop copies faster than `Uint8Array.prototype.set`. */
const MAX_LOOP_BYTES = 20;

/** A byte array that is held by reference. Its bytes are logically inserted at `position` in `Writer.bytes`. */
export interface Borrowed {
  position: number;
  data: Uint8Array;
  /** The length of `data` when it was recorded. */
  readonly byteCount: number;
  /** True if `data` is never modified or transferred, so that a socket may retain it by reference. */
  isOwned: boolean;
}

/** The members of `Codec` that `Writer` uses. */
interface WritableType<T> {
  readonly heapBytes?: number | undefined;
  write(writer: Writer, value: T): void;
}

/**
 * Validates values and appends their XDR encoding to a growable buffer. Methods throw `XdrError` for a value of
 * the wrong type, range or length. The optional `step` parameter is the member name or index to include in
 * `XdrError.path`.
 */
export class Writer {
  /** The output buffer, valid from 0 to `pos`. Replaced when the buffer grows. */
  bytes: Uint8Array = new Uint8Array(INITIAL_BYTES);
  /** A `DataView` of the same memory as `bytes`. */
  view: DataView = new DataView(this.bytes.buffer);
  /** The position in `bytes` of the next byte to write. */
  pos = 0;
  /**
   * Equals `bytes.length`, which V8 loads and compares more slowly than a small integer field.
   * @internal
   */
  capacity = INITIAL_BYTES;
  /**
   * The arrays held by reference, sorted by position. Always empty without the `borrow` option.
   * @internal
   */
  borrowed: Borrowed[] = [];
  private borrowedBytes = 0;
  private depth = 0;
  /** True inside a hand-written codec, which may reuse an array immediately after writing it. */
  private isDataVolatile = false;
  private readonly text = new TextWriter();
  private readonly isBorrowing: boolean;

  /** `options.borrow` (default false) is for the RPC engine: opaques of at least 16 KiB are held by reference. */
  constructor(options?: { readonly borrow?: boolean }) {
    this.isBorrowing = options?.borrow === true;
  }

  /** The current size of the encoding in bytes, including arrays held by reference. */
  get length(): number {
    return this.pos + this.borrowedBytes;
  }

  /** Discards the output, and keeps the buffer. Also required after a failed write. */
  reset(): void {
    this.pos = 0;
    this.depth = 0;
    this.isDataVolatile = false;
    if (this.borrowedBytes > 0) {
      this.borrowed = [];
      this.borrowedBytes = 0;
    }
  }

  /**
   * Resets the writer and allocates a new minimum-size buffer. The previous buffer is not modified.
   * @internal
   */
  replaceBuffer(): void {
    this.reset();
    this.setBuffer(new Uint8Array(INITIAL_BYTES));
  }

  /**
   * Appends `size` uninitialized bytes, which the caller must fill, and returns their position. May replace
   * `bytes` and `view`. Throws if the encoding would exceed 2,147,483,644 bytes.
   */
  reserve(size: number): number {
    const position = this.pos;
    if (size > this.capacity - position) this.growBuffer(size);
    this.pos = position + size;
    return position;
  }

  /** Writes an `int`. `value` must be a signed 32-bit integer. */
  int(value: number, step?: Step): void {
    const position = this.reserve(4);
    if (typeof value !== "number" || (value | 0) !== value) {
      throw this.outOfRange(value, -0x8000_0000, 0x7fff_ffff, position, step);
    }
    this.view.setInt32(position, value | 0);
  }

  /** Writes an `unsigned int`. `value` must be an unsigned 32-bit integer. */
  uint(value: number, step?: Step): void {
    const position = this.reserve(4);
    if (typeof value !== "number" || value >>> 0 !== value) {
      throw this.outOfRange(value, 0, 0xffff_ffff, position, step);
    }
    this.view.setUint32(position, value >>> 0);
  }

  /** Writes a `hyper`. `value` must be a signed 64-bit bigint. */
  hyper(value: bigint, step?: Step): void {
    const position = this.reserve(8);
    if (!this.setHyper(position, value)) throw this.notHyper(value, "signed", position, step);
  }

  /** Writes an `unsigned hyper`. `value` must be an unsigned 64-bit bigint. */
  uhyper(value: bigint, step?: Step): void {
    const position = this.reserve(8);
    if (!this.setUhyper(position, value)) throw this.notHyper(value, "unsigned", position, step);
  }

  /** Stores a `hyper` in 8 reserved bytes at `position`. Returns false if `value` is not a bigint in range. */
  setHyper(position: number, value: bigint): boolean {
    if (typeof value !== "bigint" || BigInt.asIntN(64, value) !== value) return false;
    this.view.setBigInt64(position, value);
    return true;
  }

  /** Stores an `unsigned hyper` in 8 reserved bytes at `position`. Returns false if `value` is invalid. */
  setUhyper(position: number, value: bigint): boolean {
    if (typeof value !== "bigint" || BigInt.asUintN(64, value) !== value) return false;
    this.view.setBigUint64(position, value);
    return true;
  }

  /** Writes a `bool`. */
  bool(value: boolean, step?: Step): void {
    const position = this.reserve(4);
    if (typeof value !== "boolean") throw this.expected("a boolean", value, position, step);
    this.view.setInt32(position, value ? 1 : 0);
  }

  /** Writes a `float`, rounding `value` to 32-bit precision. */
  float(value: number, step?: Step): void {
    const position = this.reserve(4);
    if (typeof value !== "number") throw this.expected("a number", value, position, step);
    this.view.setFloat32(position, value);
  }

  /** Writes a `double`. */
  double(value: number, step?: Step): void {
    const position = this.reserve(8);
    if (typeof value !== "number") throw this.expected("a number", value, position, step);
    this.view.setFloat64(position, value);
  }

  /** Writes a `quadruple`. `value` must have exactly 16 bytes. */
  quadruple(value: Uint8Array, step?: Step): void {
    this.fixedOpaque(value, 16, step);
  }

  /** Writes a `string<bound>`. `bound` is the maximum length in UTF-8 bytes (default: unbounded). */
  string(value: string, bound: number = UNBOUNDED, step?: Step): void {
    const position = this.pos;
    if (typeof value !== "string") throw this.expected("a string", value, position, step);
    const charCount = value.length;
    this.reserve(charCount * 3 + 8);
    const length = this.text.write(value, charCount, this.bytes, this.view, position + 4);
    if (length < 0 || length > bound) throw this.createStringError(length, bound, position, step);
    this.view.setInt32(position, length);
    this.pos = position + ((length + 7) & ~3);
  }

  /** Writes an `opaque<bound>`. `bound` is the maximum length in bytes (default: unbounded). */
  opaque(value: Uint8Array, bound: number = UNBOUNDED, step?: Step): void {
    const length = this.checkOpaque(value, bound, step);
    if (length >= BY_REFERENCE_BYTES) {
      this.writeBorrowedOpaque(value, step);
      return;
    }
    const position = this.reserve((length + 7) & ~3);
    this.view.setInt32(position, length);
    this.setPadded(position + 4, value, length);
  }

  /**
   * Writes an `opaque<>` by reference, regardless of its size.
   * @internal
   */
  writeBorrowedOpaque(value: Uint8Array, step?: Step): void {
    this.uint(this.checkOpaque(value, UNBOUNDED, step));
    this.borrow(value);
  }

  /** Writes an `opaque[size]`. `value` must have exactly `size` bytes. */
  fixedOpaque(value: Uint8Array, size: number, step?: Step): void {
    if (!isUint8Array(value)) throw this.expected("a Uint8Array", value, this.pos, step);
    if (value.length !== size) throw this.createLengthError(value.length, "bytes", "size", size, step);
    this.append(value);
  }

  /** Writes `data` and its padding, with no length prefix. Always copies. */
  raw(data: Uint8Array, step?: Step): void {
    if (!isUint8Array(data)) throw this.expected("a Uint8Array", data, this.pos, step);
    this.appendCopy(data);
  }

  /**
   * Appends `data` by reference, with padding and no length prefix. Copies without the `borrow` option.
   * @internal
   */
  borrow(data: Uint8Array): void {
    if (!this.isBorrowing || data.length === 0) this.appendCopy(data);
    else if (this.isDataVolatile) this.addBorrowed(cloneBytes(data), true);
    else this.addBorrowed(data, false);
  }

  /**
   * Replaces each borrowed array that is not owned with `copy(data)` (default: `cloneBytes`), and marks it as
   * owned. Throws the same errors as `checkBorrowed`.
   * @internal
   */
  copyBorrowed(copy: (data: Uint8Array) => Uint8Array = cloneBytes): void {
    this.checkBorrowed();
    for (const entry of this.borrowed) {
      if (entry.isOwned) continue;
      entry.data = copy(entry.data);
      entry.isOwned = true;
    }
  }

  /**
   * Throws an `XdrError` if a borrowed array was detached or resized after it was recorded.
   * @internal
   */
  checkBorrowed(): void {
    if (this.borrowedBytes === 0) return;
    let precedingBytes = 0;
    for (const { position, data, byteCount } of this.borrowed) {
      if (data.length !== byteCount) {
        const reason = `a Uint8Array of ${byteCount} bytes was detached or resized before it was read`;
        throw new XdrError(`${reason}: its length is now ${data.length}`, position + precedingBytes);
      }
      precedingBytes += byteCount;
    }
  }

  /** Writes the presence flag of an optional (`T *`). Returns true if the caller must then write `value`. */
  present<T>(value: T | null | undefined): value is T {
    const isPresent = value !== null && value !== undefined;
    const position = this.reserve(4);
    this.view.setInt32(position, isPresent ? 1 : 0);
    return isPresent;
  }

  /** Writes and returns the length of a `T<bound>` (default: unbounded). The caller writes the elements. */
  array(value: readonly unknown[], bound: number = UNBOUNDED): number {
    if (!Array.isArray(value)) throw this.expected("an array", value, this.pos);
    const { length } = value;
    if (length > bound) throw this.createLengthError(length, "elements", "bound", bound);
    const position = this.reserve(4);
    this.view.setUint32(position, length);
    return length;
  }

  /** Checks that `value` has exactly `size` elements, and returns `size`. The caller writes the elements. */
  fixedArray(value: readonly unknown[], size: number): number {
    if (!Array.isArray(value)) throw this.expected("an array", value, this.pos);
    if (value.length !== size) throw this.createLengthError(value.length, "elements", "size", size);
    return size;
  }

  /** Checks that a linked list has at least `minLength` elements, and returns its length. Writes nothing. */
  list(value: readonly unknown[], minLength: 0 | 1): number {
    if (!Array.isArray(value)) throw this.expected("an array", value, this.pos);
    if (value.length < minLength)
      throw this.error("expected a linked list with at least 1 element, got an empty array", this.pos);
    return value.length;
  }

  /**
   * Appends already encoded `data` and its padding. An array of at least 16 KiB may be borrowed.
   * @internal
   */
  append(data: Uint8Array): void {
    if (data.length >= BY_REFERENCE_BYTES) this.borrow(data);
    else this.appendCopy(data);
  }

  /**
   * Like `append`, for `data` that is never modified or transferred afterwards.
   * @internal
   */
  appendOwned(data: Uint8Array): void {
    if (this.isBorrowing && data.length >= BY_REFERENCE_BYTES) this.addBorrowed(data, true);
    else this.appendCopy(data);
  }

  /** Writes `value` with `codec`. */
  value<T>(codec: WritableType<T>, value: T, step?: Step): void {
    const { isDataVolatile } = this;
    if (codec.heapBytes === undefined) this.isDataVolatile = true;
    try {
      codec.write(this, value);
    } catch (error) {
      throw within(error, step);
    } finally {
      this.isDataVolatile = isDataVolatile;
    }
  }

  /**
   * Increases the nesting depth by `levelCount` (default 1), and throws if the depth exceeds 2,000. A struct
   * with many fields counts as several levels, because its stack frame is larger.
   */
  enter(levelCount = 1): void {
    this.depth += levelCount;
    if (this.depth > MAX_DEPTH) {
      throw this.error(
        `nesting depth exceeds the maximum of ${MAX_DEPTH} levels: check for a circular reference`,
        this.pos,
      );
    }
  }

  /** Decreases the nesting depth by `levelCount` (default 1). */
  leave(levelCount = 1): void {
    this.depth -= levelCount;
  }

  /** Creates an `XdrError` with `reason` for the value at `position` (default: the current position). */
  error(reason: string, position: number = this.pos, step?: Step): XdrError {
    return new XdrError(reason, position + this.borrowedBytes, step);
  }

  /** Creates the `XdrError` "expected `description`, got `value`" for the value at `position`. */
  expected(description: string, value: unknown, position: number, step?: Step): XdrError {
    return this.error(`expected ${description}, got ${describeValue(value)}`, position, step);
  }

  /** Creates the `XdrError` for a `value` that is not an integer from `min` to `max`. */
  outOfRange(value: unknown, min: number, max: number, position: number, step?: Step): XdrError {
    return this.expected(`an integer from ${min} to ${max}`, value, position, step);
  }

  /** Creates the `XdrError` for a `value` that is not a bigint in the signed or unsigned 64-bit range. */
  notHyper(value: unknown, sign: "signed" | "unsigned", position: number, step?: Step): XdrError {
    const range = sign === "signed" ? `${-(2n ** 63n)} to ${2n ** 63n - 1n}` : `0 to ${2n ** 64n - 1n}`;
    return this.expected(`a bigint from ${range}`, value, position, step);
  }

  private createLengthError(
    length: number,
    unit: string,
    kind: "size" | "bound",
    limit: number,
    step?: Step,
  ): XdrError {
    const violation = kind === "bound" ? "exceeds the maximum" : "differs from the fixed size";
    return this.error(`length ${length} ${violation} of ${limit} ${unit}`, this.pos, step);
  }

  private createStringError(length: number, bound: number, position: number, step?: Step): XdrError {
    this.pos = position;
    if (length >= 0) return this.createLengthError(length, "bytes", "bound", bound, step);
    return this.error(
      "string contains a lone surrogate outside the encodable range U+DC80 to U+DCFF",
      position,
      step,
    );
  }

  /** Validates an `opaque<bound>`, and returns its length. */
  private checkOpaque(value: Uint8Array, bound: number, step?: Step): number {
    if (!isUint8Array(value)) throw this.expected("a Uint8Array", value, this.pos, step);
    const { length } = value;
    if (length > bound) throw this.createLengthError(length, "bytes", "bound", bound, step);
    return length;
  }

  private addBorrowed(data: Uint8Array, isOwned: boolean): void {
    const byteCount = data.length;
    const position = this.reserve(-byteCount & 3);
    this.bytes.fill(0, position, this.pos);
    this.borrowed.push({ position, data, byteCount, isOwned });
    this.borrowedBytes += byteCount;
  }

  private appendCopy(data: Uint8Array): void {
    const { length } = data;
    this.setPadded(this.reserve(length + (-length & 3)), data, length);
  }

  /** Stores the `length` bytes of `data`, and their padding, in reserved bytes at `position`. */
  private setPadded(position: number, data: Uint8Array, length: number): void {
    const { view } = this;
    if (length > MAX_LOOP_BYTES) {
      view.setInt32(position + ((length - 1) & ~3), 0);
      copyInto(this.bytes, data, position);
      return;
    }
    let i = 0;
    for (; i < length - 3; i += 4)
      view.setInt32(
        position + i,
        data[i] | (data[i + 1] << 8) | (data[i + 2] << 16) | (data[i + 3] << 24),
        true,
      );
    if (i === length) return;
    let word = 0;
    for (let j = length - 1; j >= i; j--) word = (word << 8) | data[j];
    view.setInt32(position + i, word, true);
  }

  private growBuffer(size: number): void {
    const requiredBytes = this.pos + size;
    if (requiredBytes > MAX_ENCODED_BYTES)
      throw this.error(`encoded length ${requiredBytes} exceeds the maximum of ${MAX_ENCODED_BYTES} bytes`);
    const newCapacity = Math.max(requiredBytes + (-requiredBytes & 3), this.capacity * 2);
    const newBytes = new Uint8Array(Math.min(newCapacity, MAX_ENCODED_BYTES));
    newBytes.set(this.bytes.subarray(0, this.pos));
    this.setBuffer(newBytes);
  }

  private setBuffer(bytes: Uint8Array): void {
    this.bytes = bytes;
    this.capacity = bytes.length;
    this.view = new DataView(bytes.buffer);
    this.text.reset();
  }
}
