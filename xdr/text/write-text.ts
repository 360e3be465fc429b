import utf8 from "@protobufjs/utf8";
import { createBufferView, createView, HAS_BUFFER } from "../bytes.ts";
import { ESCAPE_BASE } from "./utf8.ts";

/** Up to this length, a JavaScript loop is faster than a native encoder call. */
const SHORT_WRITE_CHARS = 20;

// Method lookup on strings is megamorphic in V8, and costs more than the call.
const { charCodeAt, isWellFormed } = String.prototype;
const encoder = /* @__PURE__ */ new TextEncoder();

/** Encodes strings into one output buffer. */
export class TextWriter {
  /** A cached `Buffer` view of the output. Allocating one per string would double the encoding time. */
  private buffer: Buffer | undefined;

  /** Discards the cached view. Must be called when the output buffer is replaced. */
  reset(): void {
    this.buffer = undefined;
  }

  /**
   * Writes `text`, of `length` characters, and its padding at `start`, which requires `3 * length + 4` bytes.
   * Returns the byte count without padding, or -1 if `text` has a lone surrogate that is not an escaped byte.
   */
  write(text: string, length: number, bytes: Uint8Array, view: DataView, start: number): number {
    if (length <= SHORT_WRITE_CHARS && writeAscii(text, length, view, start)) return length;
    return this.writeUnicode(text, length, bytes, view, start);
  }

  private writeUnicode(
    text: string,
    charCount: number,
    bytes: Uint8Array,
    view: DataView,
    start: number,
  ): number {
    let length: number;
    if (charCount <= SHORT_WRITE_CHARS) {
      length = utf8.write(text, bytes, start);
    } else if (HAS_BUFFER) {
      this.buffer ??= createBufferView(view, 0, bytes.length);
      length = this.buffer.write(text, start);
    } else {
      length = encoder.encodeInto(text, createView(view, start, charCount * 3)).written;
    }
    // None of the three encoders unescapes lone surrogates, which can occur only in non-ASCII text.
    if (length !== charCount && !isWellFormed.call(text)) length = writeEscapedText(text, bytes, start);
    if (length > 0) view.setInt32(start + length, 0);
    return length;
  }
}

/** Writes `text` and its padding. Returns false, with partial output, if `text` is not ASCII. */
function writeAscii(text: string, length: number, view: DataView, start: number): boolean {
  let i = 0;
  for (; i < length - 3; i += 4) {
    const a = charCodeAt.call(text, i);
    const b = charCodeAt.call(text, i + 1);
    const c = charCodeAt.call(text, i + 2);
    const d = charCodeAt.call(text, i + 3);
    if ((a | b | c | d) >= 0x80) return false;
    view.setInt32(start + i, a | (b << 8) | (c << 16) | (d << 24), true);
  }
  if (i === length) return true;
  const a = charCodeAt.call(text, i);
  const b = i + 1 < length ? charCodeAt.call(text, i + 1) : 0;
  const c = i + 2 < length ? charCodeAt.call(text, i + 2) : 0;
  view.setInt32(start + i, a | (b << 8) | (c << 16), true);
  return (a | b | c) < 0x80;
}

function writeEscapedText(text: string, bytes: Uint8Array, start: number): number {
  let end = start;
  for (const character of text) {
    const code = character.charCodeAt(0);
    if (character.isWellFormed()) end += utf8.write(character, bytes, end);
    else if (code >= ESCAPE_BASE + 0x80 && code <= ESCAPE_BASE + 0xff) bytes[end++] = code - ESCAPE_BASE;
    else return -1;
  }
  return end - start;
}
