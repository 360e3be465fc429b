/**
 * Maps the engine's consecutive xids to unpredictable ones, with the round function of the Speck32 block
 * cipher. Random xids could repeat, and a server's reply cache would then treat a new call as a resend. A
 * permutation never repeats.
 */
import { loadCrypto } from "../../../util/builtins.ts";

let cachedRoundKeys: Uint16Array | undefined;

function getRoundKeys(): Uint16Array {
  cachedRoundKeys ??= loadCrypto().getRandomValues(new Uint16Array(22));
  return cachedRoundKeys;
}

function rotateLeft(word: number, bitCount: number): number {
  return ((word << bitCount) | (word >>> (16 - bitCount))) & 0xffff;
}

export function encryptXid(xid: number): number {
  const roundKeys = getRoundKeys();
  let high = xid >>> 16;
  let low = xid & 0xffff;
  for (let round = 0; round < roundKeys.length; round++) {
    high = ((rotateLeft(high, 9) + low) & 0xffff) ^ roundKeys[round];
    low = rotateLeft(low, 2) ^ high;
  }
  return (high << 16) | low;
}

export function decryptXid(wireXid: number): number {
  const roundKeys = getRoundKeys();
  let high = wireXid >>> 16;
  let low = wireXid & 0xffff;
  for (let round = roundKeys.length - 1; round >= 0; round--) {
    low = rotateLeft(low ^ high, 14);
    high = rotateLeft(((high ^ roundKeys[round]) - low) & 0xffff, 7);
  }
  return (high << 16) | low;
}
