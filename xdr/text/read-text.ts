import { createBufferView, createView, HAS_BUFFER } from "../bytes.ts";
import type { Step } from "../error.ts";
import { SLICED_STRING_BYTES, STRING_BYTES } from "../heap-costs.ts";
import { decodeShortAscii, MAX_SHORT_ASCII_BYTES } from "./ascii.ts";
import { decodeEscapedText } from "./utf8.ts";

/** A sliced string retains its entire parent window, so the window must be small. */
const WINDOW_BYTES = 2048;
/** Slicing a window is faster only if string lengths and the gaps between strings are within this size. */
const MAX_GAP_BYTES = 256;
/** The maximum gap for strings that `decodeShortAscii` supports, which benefit less from a window. */
const MAX_SHORT_GAP_BYTES = 64;
/** With less remaining input than this, too few strings can follow to amortize decoding a window. */
const MIN_WINDOW_BYTES = 128;
/** Up to this size, `decodeEscapedText` is faster than a native decoder call. */
const MAX_UNICODE_LOOP_BYTES = 16;
/** V8 copies a shorter substring, and represents a longer one as a slice of its parent. */
const MIN_SLICED_LENGTH = 13;

/** Accumulates the heap size of decoded strings, and throws when it exceeds the limit. */
interface HeapBudget {
  charge(byteCount: number, step?: Step): void;
}

// Method lookup on strings is megamorphic in V8, and costs more than the call.
const { includes, substring } = String.prototype;
const decoder = /* @__PURE__ */ new TextDecoder("utf-8", { ignoreBOM: true });

/**
 * Decodes the strings of one input. A native decoder call costs ten times as much as `substring`, so adjacent
 * ASCII strings are sliced from a window of the input that is decoded in one call.
 */
export class TextReader {
  private window = "";
  private windowStart = 0;
  private windowEnd = 0;
  /** The end position of the previous string or window. */
  private lastEnd = -MAX_GAP_BYTES;
  /** The size of the window, until a string that retains the window is charged for it. */
  private unchargedWindowBytes = 0;
  /** The input, and a cached `Buffer` view of it. Allocating one per string would double the decoding time. */
  private view: DataView | undefined;
  private buffer: Buffer | undefined;
  private readonly budget: HeapBudget | undefined;

  constructor(budget: HeapBudget | undefined) {
    this.budget = budget;
  }

  /** Discards the state of the previous input. `view` covers the next input. */
  reset(view: DataView): void {
    this.discardWindow();
    if (view === this.view) return;
    this.view = view;
    this.buffer = undefined;
  }

  /** Must be called when the contents of the input buffer change. */
  discardWindow(): void {
    this.windowEnd = 0;
    this.lastEnd = -MAX_GAP_BYTES;
  }

  /** Decodes `length` bytes at `start`, which must be followed by their padding. `end` is the end of the input. */
  read(bytes: Uint8Array, view: DataView, start: number, length: number, end: number, step?: Step): string {
    if (length > MAX_GAP_BYTES) return this.readLong(bytes, view, start, length, step);
    const stringEnd = start + length;
    let combinedBits = 0;
    for (let position = start; position < stringEnd; position += 4)
      combinedBits |= view.getInt32(position, true);
    if ((combinedBits & 0x8080_8080) !== 0) return this.readUnicode(bytes, view, start, stringEnd, step);
    if (stringEnd > this.windowEnd || start < this.windowStart)
      return this.readOutsideWindow(bytes, view, start, length, end, step);
    return this.sliceWindow(start - this.windowStart, length, step);
  }

  private readUnicode(
    bytes: Uint8Array,
    view: DataView,
    start: number,
    stringEnd: number,
    step?: Step,
  ): string {
    let text =
      HAS_BUFFER && stringEnd - start > MAX_UNICODE_LOOP_BYTES
        ? this.getBuffer(view, stringEnd).toString("utf8", start, stringEnd)
        : undefined;
    if (text === undefined || includes.call(text, "\ufffd"))
      text = decodeEscapedText(bytes, start, stringEnd);
    this.budget?.charge(STRING_BYTES + 2 * text.length, step);
    return text;
  }

  private sliceWindow(index: number, length: number, step?: Step): string {
    this.budget?.charge(this.takeSliceCost(length), step);
    return substring.call(this.window, index, index + length);
  }

  /** Returns the heap size of a substring of the window. The first sliced string also pays for the window. */
  private takeSliceCost(length: number): number {
    if (length < MIN_SLICED_LENGTH) return getAsciiBytes(length);
    const heapBytes = SLICED_STRING_BYTES + this.unchargedWindowBytes;
    this.unchargedWindowBytes = 0;
    return heapBytes;
  }

  /** Charges one byte per character before decoding, and the remainder afterwards if the text is not ASCII. */
  private readLong(bytes: Uint8Array, view: DataView, start: number, length: number, step?: Step): string {
    this.budget?.charge(getAsciiBytes(length), step);
    const text = decoder.decode(createView(view, start, length));
    if (includes.call(text, "\ufffd")) {
      // The result is a concatenation of chunks, each with a header.
      this.budget?.charge(length + (length >> 5), step);
      return decodeEscapedText(bytes, start, start + length);
    }
    if (text.length !== length) this.budget?.charge(Math.max(2 * text.length - length, 0), step);
    return text;
  }

  private readOutsideWindow(
    bytes: Uint8Array,
    view: DataView,
    start: number,
    length: number,
    end: number,
    step?: Step,
  ): string {
    if (length === 0) return "";
    const isShort = length <= MAX_SHORT_ASCII_BYTES;
    if (
      start - this.lastEnd >= (isShort ? MAX_SHORT_GAP_BYTES : MAX_GAP_BYTES) ||
      end - start < MIN_WINDOW_BYTES
    ) {
      this.lastEnd = start + length;
      this.budget?.charge(getAsciiBytes(length), step);
      return isShort
        ? decodeShortAscii(bytes, start, length)
        : this.decodeLatin1(view, start, start + length);
    }
    const size = Math.min(end - start, WINDOW_BYTES);
    this.window = this.decodeLatin1(view, start, start + size);
    this.windowStart = start;
    this.windowEnd = start + size;
    this.lastEnd = start + size;
    this.unchargedWindowBytes = STRING_BYTES + size;
    return this.sliceWindow(0, length, step);
  }

  /** Decodes one character per byte. Only the ASCII characters are identical in Node and in browsers. */
  private decodeLatin1(view: DataView, start: number, end: number): string {
    if (!HAS_BUFFER) return new TextDecoder("latin1").decode(createView(view, start, end - start));
    return this.getBuffer(view, end).toString("latin1", start, end);
  }

  private getBuffer(view: DataView, end: number): Buffer {
    if (this.buffer === undefined || this.buffer.length < end)
      this.buffer = createBufferView(view, 0, view.byteLength);
    return this.buffer;
  }
}

/** The heap size of a flat ASCII string. V8 interns the empty string and those of one character. */
function getAsciiBytes(length: number): number {
  return length > 1 ? STRING_BYTES + length : 0;
}
