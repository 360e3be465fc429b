/**
 * Digests the identity of a call with three multilinear hashes modulo a prime (Carter and Wegman), whose
 * coefficients are random and secret. Two different calls have the same hashes with probability 2^-93, however
 * a peer chooses them. SHA-256 would need a string and a native call for each datagram.
 */
import { loadCrypto } from "../../../util/builtins.ts";

const PRIME = 2 ** 31 - 1;
const HASH_COUNT = 3;
/** Enough for the 16-bit halves of a call's fields, and the characters of the longest scoped IPv6 address. */
const MAX_TERM_COUNT = 128;

/** Created on first use, so that a process without UDP does not load `node:crypto`. */
let secretCoefficients: Uint32Array | undefined;

function getCoefficients(): Uint32Array {
  secretCoefficients ??= loadCrypto()
    .getRandomValues(new Uint32Array(HASH_COUNT * MAX_TERM_COUNT))
    .map((word) => word % PRIME);
  return secretCoefficients;
}

/** A bijection of `sum ^ word` in which each input bit affects both high and low output bits. */
export function mixWord(sum: number, word: number): number {
  const product = Math.imul(sum ^ word, 0x9e37_79b1);
  return product ^ (product >>> 15);
}

/** The sum is exact, since it stays under 2^53. Mixing keeps consecutive xids from clustering in a hash table. */
function computeHash(hashIndex: number, address: string, fields: readonly number[]): number {
  const coefficients = getCoefficients();
  let index = hashIndex * MAX_TERM_COUNT;
  let sum = 0;
  for (const field of fields)
    sum += coefficients[index++] * (field >>> 16) + coefficients[index++] * (field & 0xffff);
  for (let at = 0; at < address.length; at++) sum += coefficients[index++] * address.charCodeAt(at);
  return mixWord(0, sum - Math.floor(sum / PRIME) * PRIME);
}

/** Returns three 32-bit words as six UTF-16 code units. `fields` are 32-bit integers, equally many for each call. */
export function computeCallDigest(address: string, fields: readonly number[]): string {
  const first = computeHash(0, address, fields);
  const second = computeHash(1, address, fields);
  const third = computeHash(2, address, fields);
  return String.fromCharCode(first >>> 16, first, second >>> 16, second, third >>> 16, third);
}

/** Returns word 0, 1 or 2 of a result of `computeCallDigest`. */
export function getDigestWord(digest: string, index: number): number {
  return (digest.charCodeAt(2 * index) << 16) | digest.charCodeAt(2 * index + 1);
}
