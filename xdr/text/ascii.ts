/** The maximum `length` that `decodeShortAscii` accepts. */
export const MAX_SHORT_ASCII_BYTES = 16;

/**
 * Decodes 1 to 16 ASCII bytes, which must be padded to a multiple of four. `String.fromCharCode` is twice as
 * fast with explicit arguments as with a spread array.
 */
// biome-ignore format: one line for each word and each length shows the pattern
export function decodeShortAscii(bytes: Uint8Array, start: number, length: number): string {
  const a = bytes[start], b = bytes[start + 1], c = bytes[start + 2], d = bytes[start + 3];
  if (length === 1) return String.fromCharCode(a);
  if (length === 2) return String.fromCharCode(a, b);
  if (length === 3) return String.fromCharCode(a, b, c);
  if (length === 4) return String.fromCharCode(a, b, c, d);
  const e = bytes[start + 4], f = bytes[start + 5], g = bytes[start + 6], h = bytes[start + 7];
  if (length === 5) return String.fromCharCode(a, b, c, d, e);
  if (length === 6) return String.fromCharCode(a, b, c, d, e, f);
  if (length === 7) return String.fromCharCode(a, b, c, d, e, f, g);
  if (length === 8) return String.fromCharCode(a, b, c, d, e, f, g, h);
  const i = bytes[start + 8], j = bytes[start + 9], k = bytes[start + 10], l = bytes[start + 11];
  if (length === 9) return String.fromCharCode(a, b, c, d, e, f, g, h, i);
  if (length === 10) return String.fromCharCode(a, b, c, d, e, f, g, h, i, j);
  if (length === 11) return String.fromCharCode(a, b, c, d, e, f, g, h, i, j, k);
  if (length === 12) return String.fromCharCode(a, b, c, d, e, f, g, h, i, j, k, l);
  const m = bytes[start + 12], n = bytes[start + 13], o = bytes[start + 14], p = bytes[start + 15];
  if (length === 13) return String.fromCharCode(a, b, c, d, e, f, g, h, i, j, k, l, m);
  if (length === 14) return String.fromCharCode(a, b, c, d, e, f, g, h, i, j, k, l, m, n);
  if (length === 15) return String.fromCharCode(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o);
  return String.fromCharCode(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p);
}
