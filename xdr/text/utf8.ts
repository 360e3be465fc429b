import { createBufferView, HAS_BUFFER } from "../bytes.ts";

/** A byte `b` that is not valid UTF-8 is represented by the lone surrogate `ESCAPE_BASE + b`. */
export const ESCAPE_BASE = 0xdc00;

const CHUNK_BYTES = 4096;
/** Up to this many bytes of UTF-16, `decodeCodeUnits` is faster than `Buffer.toString`. */
const MAX_CHAR_CODE_BYTES = 32;

/** Each input byte yields at most one UTF-16 code unit. The last sequence of a chunk may need one more. */
const codeUnits = /* @__PURE__ */ new DataView(/* @__PURE__ */ new ArrayBuffer(2 * CHUNK_BYTES + 2));
const codeUnitBuffer = HAS_BUFFER ? createBufferView(codeUnits, 0, codeUnits.byteLength) : undefined;

/** Decodes `bytes` from `start` to `end` as UTF-8, escaping each invalid byte as a lone surrogate. */
export function decodeEscapedText(bytes: Uint8Array, start: number, end: number): string {
  let text = "";
  let position = start;
  while (position < end) {
    const chunkEnd = Math.min(position + CHUNK_BYTES, end);
    let byteCount = 0;
    for (; position < chunkEnd; byteCount += 2) {
      let codeUnit = bytes[position++];
      if (codeUnit >= 0x80) {
        const codePoint = decodeCodePoint(bytes, position - 1, end);
        if (codePoint < 0) {
          codeUnit += ESCAPE_BASE;
        } else if (codePoint < 0x10000) {
          codeUnit = codePoint;
          position += codePoint < 0x800 ? 1 : 2;
        } else {
          codeUnits.setUint16(byteCount, 0xd7c0 + (codePoint >> 10), true);
          byteCount += 2;
          codeUnit = 0xdc00 + (codePoint & 0x3ff);
          position += 3;
        }
      }
      codeUnits.setUint16(byteCount, codeUnit, true);
    }
    text +=
      byteCount > MAX_CHAR_CODE_BYTES && codeUnitBuffer
        ? codeUnitBuffer.toString("utf16le", 0, byteCount)
        : decodeCodeUnits(byteCount);
  }
  return text;
}

function decodeCodeUnits(byteCount: number): string {
  const codes = new Array<number>(byteCount >> 1);
  for (let i = 0; i < codes.length; i++) codes[i] = codeUnits.getUint16(2 * i, true);
  return String.fromCharCode.apply(null, codes);
}

/** Decodes the UTF-8 sequence of 2 to 4 bytes at `position`. Returns -1 if it is invalid under RFC 3629. */
function decodeCodePoint(bytes: Uint8Array, position: number, end: number): number {
  const lead = bytes[position];
  const second = position + 1 < end ? bytes[position + 1] ^ 0x80 : 0xff;
  if (lead < 0xc2 || second > 0x3f) return -1;
  if (lead < 0xe0) return ((lead & 0x1f) << 6) | second;
  const third = position + 2 < end ? bytes[position + 2] ^ 0x80 : 0xff;
  if (third > 0x3f) return -1;
  const prefixBits = ((lead & 0x0f) << 12) | (second << 6) | third;
  if (lead < 0xf0)
    return prefixBits < 0x800 || (prefixBits >= 0xd800 && prefixBits <= 0xdfff) ? -1 : prefixBits;
  const fourth = position + 3 < end ? bytes[position + 3] ^ 0x80 : 0xff;
  const codePoint = (prefixBits << 6) | fourth;
  return fourth > 0x3f || codePoint < 0x10000 || codePoint > 0x10ffff ? -1 : codePoint;
}
