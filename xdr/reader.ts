import { cloneBytes, copyRange, createView } from "./bytes.ts";
import { HeapLimitError, type Step, within, XdrError } from "./error.ts";
import {
  ARRAY_BYTES,
  ARRAY_GROWTH_BYTES,
  BACKING_STORE_BYTES,
  DEFAULT_BYTES_PER_INPUT_BYTE,
  DEFAULT_VALUE_BYTES,
  EMPTY_ARRAY_BYTES,
  GROWING_SLOT_BYTES,
  MAX_ON_HEAP_PAYLOAD_BYTES,
  SLOT_BYTES,
  TYPED_ARRAY_BYTES,
} from "./heap-costs.ts";
import { BY_REFERENCE_BYTES, MAX_DEPTH, MAX_EMPTY_ELEMENTS, UNBOUNDED } from "./limits.ts";
import { TextReader } from "./text/read-text.ts";

const EMPTY_BYTES = /* @__PURE__ */ new Uint8Array(0);
const EMPTY_VIEW = /* @__PURE__ */ new DataView(/* @__PURE__ */ new ArrayBuffer(0));

/** The members of `Codec` that `Reader` uses. */
interface ReadableType<T> {
  readonly heapBytes?: number | undefined;
  read(reader: Reader): T;
}

/**
 * Validates and decodes XDR values sequentially from a byte range. Methods throw `XdrError` for truncated or
 * invalid input. The optional `step` parameter is the member name or index to include in `XdrError.path`.
 */
export class Reader {
  /** The input buffer. */
  bytes: Uint8Array = EMPTY_BYTES;
  /** A `DataView` of the same memory as `bytes`. */
  view: DataView = EMPTY_VIEW;
  /** The position in `bytes` of the next byte to read. */
  pos = 0;
  /** The position in `bytes` after the last input byte. */
  end = 0;
  /**
   * An upper estimate of the heap size of the values decoded since `open`, excluding large opaque payloads.
   * @internal
   */
  heapBytes = 0;
  /**
   * Decoding throws a `HeapLimitError` when `heapBytes` exceeds this limit. `open` resets it to `Infinity`.
   * @internal
   */
  maxHeapBytes = Number.POSITIVE_INFINITY;
  /** The position that errors report as offset 0. Negative after `isolateView`. */
  private start = 0;
  private isExclusive = false;
  /** The opaque that was returned as a view of the input, until `isolateView`. */
  private sharedView: Uint8Array | undefined;
  /** True inside a codec that declares no heap costs: a hand-written one, or one from an older `icsgen`. */
  private usesDefaultCosts = false;
  /** With `usesDefaultCosts`, the position up to which the input is already charged or exempt. */
  private chargedEnd = 0;
  private depth = 0;
  private emptyElementCount = 0;
  private readonly text: TextReader;
  private readonly estimatesHeap: boolean;
  private readonly tolerant: boolean;

  /**
   * With `options.tolerant` (default false), accepts non-zero padding and any non-zero bool, as libtirpc does.
   * With `options.estimateHeap` false (default true), `charge` does nothing.
   */
  constructor(options?: { readonly tolerant?: boolean; readonly estimateHeap?: boolean }) {
    this.tolerant = options?.tolerant === true;
    this.estimatesHeap = options?.estimateHeap !== false;
    this.text = new TextReader(this.estimatesHeap ? this : undefined);
  }

  /**
   * Sets the input to the range `start` to `end` of `bytes`; `view` must cover the same memory. Error offsets
   * are relative to `start`.
   * Pass false for `isExclusive` to receive every opaque as a copy. The RPC engine passes true if the reader may
   * take ownership of the entire `ArrayBuffer`: an opaque of at least 16 KiB that is more than half of the
   * buffer is then returned as a view.
   */
  open(bytes: Uint8Array, view: DataView, start: number, end: number, isExclusive: boolean): void {
    this.setInput(bytes, view, start, end);
    this.start = start;
    this.isExclusive = isExclusive;
    this.usesDefaultCosts = false;
    this.heapBytes = 0;
    this.maxHeapBytes = Number.POSITIVE_INFINITY;
    this.depth = 0;
    this.emptyElementCount = 0;
  }

  /**
   * After a successful read, restarts at position 0 of the same buffer, which now holds `end` bytes of input.
   * @internal
   */
  rewind(end: number): void {
    this.pos = 0;
    this.end = end;
    this.depth = 0;
    this.emptyElementCount = 0;
    this.text.discardWindow();
  }

  /**
   * If an opaque was returned as a view, copies the undecoded input to a new buffer, and zeroes the original
   * buffer outside the view. Must not be called during a codec's `read`, which caches `view` and positions.
   * @internal
   */
  isolateView(): void {
    const { sharedView } = this;
    if (sharedView === undefined) return;
    this.copyRemaining();
    const { buffer, byteOffset, length } = sharedView;
    new Uint8Array(buffer).fill(0, 0, byteOffset).fill(0, byteOffset + length);
  }

  /**
   * Replaces the input with a copy of its undecoded part. Must not be called during a codec's `read`.
   * @internal
   */
  copyRemaining(): void {
    const tail = cloneBytes(createView(this.view, this.pos, this.end - this.pos));
    this.start -= this.pos;
    this.setInput(tail, new DataView(tail.buffer), 0, tail.length);
  }

  /**
   * Adds `byteCount` to the estimated heap size of the decoded values. Throws an `XdrError` if the estimate
   * exceeds the call's share of `limits.maxDecodedBytes`.
   */
  charge(byteCount: number, step?: Step): void {
    // Small enough for V8 to inline at every call site.
    if (this.estimatesHeap) this.addHeapBytes(byteCount, step);
  }

  /** Releases the reference to the input. */
  close(): void {
    this.open(EMPTY_BYTES, EMPTY_VIEW, 0, 0, false);
  }

  /** Advances `pos` by `size` bytes, and returns its previous value. Throws if fewer bytes remain. */
  take(size: number, step?: Step): number {
    const position = this.pos;
    if (size > this.end - position) throw this.createTruncatedError(size, position, step);
    this.pos = position + size;
    if (this.usesDefaultCosts) this.chargeInput(step);
    return position;
  }

  /**
   * Consumes the remaining input, and returns it undecoded, as a view.
   * @internal
   */
  readRemaining(): Uint8Array {
    const size = this.end - this.pos;
    return createView(this.view, this.take(size), size);
  }

  /** Reads a signed 32-bit `int`. */
  int(step?: Step): number {
    return this.view.getInt32(this.take(4, step));
  }

  /** Reads a 32-bit `unsigned int`. */
  uint(step?: Step): number {
    return this.view.getUint32(this.take(4, step));
  }

  /** Reads a signed 64-bit `hyper`. */
  hyper(step?: Step): bigint {
    return this.getHyper(this.take(8, step));
  }

  /** Reads a 64-bit `unsigned hyper`. */
  uhyper(step?: Step): bigint {
    return this.getUhyper(this.take(8, step));
  }

  /** Returns the `hyper` at `position`. The caller has checked that 8 bytes are available. */
  getHyper(position: number): bigint {
    return this.view.getBigInt64(position);
  }

  /** Returns the `unsigned hyper` at `position`. The caller has checked that 8 bytes are available. */
  getUhyper(position: number): bigint {
    return this.view.getBigUint64(position);
  }

  /** Reads a `bool`, or the presence flag of an optional (`T *`). */
  bool(step?: Step): boolean {
    const value = this.getBool(this.take(4, step), step);
    // Without declared costs, a linked list is detectable only by flags whose `step` is an index. Its array
    // allocates a backing store at index 0 or 1.
    if (this.usesDefaultCosts && value && (step === 0 || step === 1)) this.charge(ARRAY_GROWTH_BYTES, step);
    return value;
  }

  /** Reads the presence flag of an optional (`T *`). If the flag is set, charges `heapBytes` for the value. */
  present(heapBytes: number, step?: Step): boolean {
    const isPresent = this.getBool(this.take(4, step), step);
    if (isPresent) this.charge(heapBytes, step);
    return isPresent;
  }

  /**
   * Reads the presence flag of linked-list element `index`, and charges `elementHeapBytes` if it is set.
   * `firstIndex` (default 0) is the index of the first element that is appended to the array.
   */
  link(index: number, elementHeapBytes: number, firstIndex = 0): boolean {
    const growthBytes = index === firstIndex ? ARRAY_GROWTH_BYTES : 0;
    return this.present(elementHeapBytes + GROWING_SLOT_BYTES + growthBytes, index);
  }

  /** Returns the `bool` at `position`. The caller has checked that 4 bytes are available. */
  getBool(position: number, step?: Step): boolean {
    const word = this.view.getInt32(position);
    if (word >>> 1 !== 0 && !this.tolerant) throw this.expected("a bool (0 or 1)", word, position, step);
    return word !== 0;
  }

  /** Reads a 32-bit `float`. */
  float(step?: Step): number {
    return this.view.getFloat32(this.take(4, step));
  }

  /** Reads a 64-bit `double`. */
  double(step?: Step): number {
    return this.view.getFloat64(this.take(8, step));
  }

  /** Reads a `quadruple`, and returns its 16 bytes. */
  quadruple(step?: Step): Uint8Array {
    return this.fixedOpaque(16, step);
  }

  /** Reads a `string<bound>`. `bound` is the maximum length in bytes (default: unbounded). */
  string(bound: number = UNBOUNDED, step?: Step): string {
    const length = this.readLength(bound, step);
    return this.text.read(this.bytes, this.view, this.consumePadded(length, step), length, this.end, step);
  }

  /** Reads an `opaque<bound>`. `bound` is the maximum length in bytes (default: unbounded). */
  opaque(bound: number = UNBOUNDED, step?: Step): Uint8Array {
    return this.fixedOpaque(this.readLength(bound, step), step);
  }

  /**
   * Reads an `opaque<>` into the start of `target`, and returns the filled subarray.
   * @internal
   */
  readOpaqueInto(target: Uint8Array, step?: Step): Uint8Array {
    const length = this.readLength(UNBOUNDED, step);
    if (length > target.length) {
      throw this.error(
        `length ${length} exceeds the target buffer size of ${target.length} bytes`,
        this.pos - 4,
        step,
      );
    }
    target.set(createView(this.view, this.consumePadded(length, step), length));
    return target.subarray(0, length);
  }

  /** Reads an `opaque[size]`. */
  fixedOpaque(size: number, step?: Step): Uint8Array {
    const position = this.consumePadded(size, step);
    if (this.estimatesHeap) this.chargeOpaque(size, step);
    return size < BY_REFERENCE_BYTES
      ? copyRange(this.view, position, size)
      : this.shareOrCopy(position, size);
  }

  /** Reads `size` bytes and their padding, with no length prefix. Always returns a copy. */
  raw(size: number, step?: Step): Uint8Array {
    if (size >>> 0 !== size) throw this.expected("an unsigned 32-bit integer as size", size, this.pos, step);
    const position = this.consumePadded(size, step);
    this.chargeOpaque(size, step);
    return copyRange(this.view, position, size);
  }

  /**
   * Reads and returns the length of a `T<bound>`. Throws if it exceeds `bound` or the remaining input.
   * @param minElementBytes The minimum encoded size of one element.
   * @param valueCount What one zero-size element adds to the limit of 65,536 such values. Default 1.
   * @param elementHeapBytes The heap charge per element. Default: proportional to `minElementBytes`.
   */
  array(bound: number, minElementBytes: number, valueCount = 1, elementHeapBytes?: number): number {
    const position = this.take(4);
    const length = this.view.getUint32(position);
    if (length > bound) throw this.createBoundError(length, bound, "elements", position);
    return this.checkElementCount(length, minElementBytes, valueCount, position, elementHeapBytes);
  }

  /**
   * Checks that the remaining input can contain a `T[size]`, and returns `size`. Other parameters: see `array`.
   */
  fixedArray(size: number, minElementBytes: number, valueCount = 1, elementHeapBytes?: number): number {
    return this.checkElementCount(size, minElementBytes, valueCount, this.pos, elementHeapBytes);
  }

  /** Reads one value with `codec`. */
  value<T>(codec: ReadableType<T>, step?: Step): T {
    try {
      this.charge(codec.heapBytes ?? DEFAULT_VALUE_BYTES);
      return codec.heapBytes === undefined && !this.usesDefaultCosts
        ? this.readWithDefaultCosts(codec)
        : codec.read(this);
    } catch (error) {
      throw within(error, step);
    }
  }

  /**
   * Increases the nesting depth by `levelCount` (default 1), and throws if the depth exceeds 2,000. A struct
   * with many fields counts as several levels, because its stack frame is larger.
   */
  enter(levelCount = 1): void {
    this.depth += levelCount;
    if (this.usesDefaultCosts) this.charge(ARRAY_GROWTH_BYTES);
    if (this.depth > MAX_DEPTH) throw this.error(`nesting depth exceeds the maximum of ${MAX_DEPTH} levels`);
  }

  /** Decreases the nesting depth by `levelCount` (default 1), and returns `value`. */
  leave<T>(value: T, levelCount = 1): T {
    this.depth -= levelCount;
    return value;
  }

  /** Creates an `XdrError` with `reason` for the input at `position` (default: the current position). */
  error(reason: string, position: number = this.pos, step?: Step): XdrError {
    return new XdrError(reason, position - this.start, step);
  }

  /** Creates the `XdrError` "expected `description`, got `value`" for the input at `position`. */
  expected(description: string, value: number | boolean, position: number, step?: Step): XdrError {
    return this.error(`expected ${description}, got ${value}`, position, step);
  }

  /**
   * Creates the `XdrError` for input that is truncated within consecutive fixed-size fields starting at `pos`.
   * `sizes` maps each field's path to its size in bytes.
   */
  endsAmong(sizes: Readonly<Record<string, number>>): XdrError {
    let position = this.pos;
    for (const [step, size] of Object.entries(sizes)) {
      if (size > this.end - position) return this.createTruncatedError(size, position, step);
      position += size;
    }
    return this.createTruncatedError(position - this.pos, this.pos);
  }

  private setInput(bytes: Uint8Array, view: DataView, pos: number, end: number): void {
    this.bytes = bytes;
    this.view = view;
    this.pos = pos;
    this.end = end;
    this.sharedView = undefined;
    this.text.reset(view);
  }

  private shareOrCopy(position: number, size: number): Uint8Array {
    // A hand-written codec could inspect or transfer a view before `isolateView`, so it receives copies.
    const canShare = this.isExclusive && !this.usesDefaultCosts && size * 2 > this.view.buffer.byteLength;
    if (!canShare) return copyRange(this.view, position, size);
    this.sharedView = createView(this.view, position, size);
    return this.sharedView;
  }

  private readWithDefaultCosts<T>(codec: ReadableType<T>): T {
    this.usesDefaultCosts = true;
    this.chargedEnd = this.pos;
    try {
      const value = codec.read(this);
      this.chargeInput();
      return value;
    } finally {
      this.usesDefaultCosts = false;
    }
  }

  /** Charges by position, since generated code also advances `pos` without calling a method. */
  private chargeInput(step?: Step): void {
    const byteCount = this.pos - this.chargedEnd;
    if (byteCount <= 0) return;
    this.chargedEnd = this.pos;
    this.charge(byteCount * DEFAULT_BYTES_PER_INPUT_BYTE, step);
  }

  private addHeapBytes(byteCount: number, step?: Step): void {
    this.heapBytes += byteCount;
    if (this.heapBytes > this.maxHeapBytes) throw this.createHeapLimitError(step);
  }

  private chargeOpaque(size: number, step?: Step): void {
    const nativeBytes = size > MAX_ON_HEAP_PAYLOAD_BYTES ? BACKING_STORE_BYTES : 0;
    this.charge(TYPED_ARRAY_BYTES + nativeBytes + (size < BY_REFERENCE_BYTES ? size : 0), step);
  }

  private createHeapLimitError(step?: Step): HeapLimitError {
    const reason = `the decoded value needs an estimated ${this.heapBytes} bytes of heap or more`;
    return new HeapLimitError(
      `${reason}, but the limit is ${this.maxHeapBytes}`,
      this.pos - this.start,
      step,
    );
  }

  private createTruncatedError(size: number, position: number, step?: Step): XdrError {
    return this.error(
      `truncated input: expected ${size} bytes, ${this.end - position} remaining`,
      position,
      step,
    );
  }

  private readLength(bound: number, step?: Step): number {
    const position = this.take(4, step);
    const length = this.view.getUint32(position);
    if (length > bound) throw this.createBoundError(length, bound, "bytes", position, step);
    return length;
  }

  private createBoundError(
    length: number,
    bound: number,
    unit: string,
    position: number,
    step?: Step,
  ): XdrError {
    return this.error(`length ${length} exceeds the maximum of ${bound} ${unit}`, position, step);
  }

  private consumePadded(length: number, step?: Step): number {
    const padding = -length & 3;
    // Exempts the payload, which the caller charges separately.
    if (this.usesDefaultCosts) this.chargedEnd += length + padding;
    const position = this.take(length + padding, step);
    if (padding !== 0 && this.view.getInt32(this.pos - 4) << (32 - 8 * padding) !== 0)
      this.rejectPadding(position, length, step);
    return position;
  }

  private rejectPadding(position: number, length: number, step?: Step): void {
    if (!this.tolerant)
      throw this.error(`non-zero padding after ${length} data bytes`, position + length, step);
  }

  private checkElementCount(
    length: number,
    minElementBytes: number,
    valueCount: number,
    position: number,
    elementHeapBytes?: number,
  ): number {
    if (minElementBytes === 0) this.emptyElementCount += length * valueCount;
    if (length * minElementBytes > this.end - this.pos || this.emptyElementCount > MAX_EMPTY_ELEMENTS) {
      throw this.createElementCountError(length, minElementBytes, position);
    }
    if (this.estimatesHeap) this.chargeArray(length, minElementBytes, valueCount, elementHeapBytes);
    // The `| 0` makes V8 use an integer loop counter instead of a double.
    return length | 0;
  }

  private chargeArray(
    length: number,
    minElementBytes: number,
    valueCount: number,
    elementHeapBytes?: number,
  ): void {
    const inputHeapBytes = Math.max(minElementBytes, 4 * valueCount) * DEFAULT_BYTES_PER_INPUT_BYTE;
    const elementsBytes = length * (elementHeapBytes ?? SLOT_BYTES + inputHeapBytes);
    this.charge(length === 0 ? EMPTY_ARRAY_BYTES : ARRAY_BYTES + elementsBytes);
    if (this.usesDefaultCosts) this.chargedEnd += length * minElementBytes;
  }

  private createElementCountError(length: number, minElementBytes: number, position: number): XdrError {
    if (minElementBytes === 0)
      return this.error(
        `count of values in zero-size array elements exceeds the maximum of ${MAX_EMPTY_ELEMENTS}`,
        position,
      );
    const requirement = `${length} elements need at least ${length * minElementBytes} bytes`;
    return this.error(`${requirement}, but the input has ${this.end - this.pos} left`, position);
  }
}
