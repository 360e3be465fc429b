// JSON converters for scalar types.
import type { Codec } from "../codec.ts";
import { XdrError } from "../error.ts";
import {
  castToJson,
  createJsonError,
  createMismatchError,
  formatNames,
  type Json,
  type JsonConverter,
} from "./converter.ts";

/** Nine significant digits uniquely identify any 32-bit float. */
const MAX_FLOAT_DIGITS = 9;

function createPrimitiveConverter(type: "boolean" | "string"): JsonConverter {
  return {
    toJson: castToJson,
    fromJson(json) {
      if (typeof json !== type) throw createMismatchError(`a ${type}`, json);
      return json;
    },
  };
}

export const bool: JsonConverter = /* @__PURE__ */ createPrimitiveConverter("boolean");
export const string: JsonConverter = /* @__PURE__ */ createPrimitiveConverter("string");

export const int: JsonConverter = {
  toJson: castToJson,
  fromJson(json) {
    if (typeof json !== "number") throw createMismatchError("an integer", json);
    return json === 0 ? 0 : json;
  },
};

function createBigIntConverter(min: bigint, max: bigint): JsonConverter {
  return {
    toJson: (value) => String(value),
    fromJson(json) {
      if (typeof json === "number" && Math.abs(json) > Number.MAX_SAFE_INTEGER) {
        throw createJsonError(`number ${json} is outside the safe integer range: use a decimal string`);
      }
      const isInteger = typeof json === "string" ? /^-?\d{1,32}$/.test(json) : Number.isInteger(json);
      const value = isInteger ? BigInt(json as string | number) : undefined;
      if (value !== undefined && value >= min && value <= max) return value;
      throw createMismatchError(`an integer from ${min} to ${max}`, json);
    },
  };
}

export const hyper: JsonConverter = /* @__PURE__ */ createBigIntConverter(
  -0x8000_0000_0000_0000n,
  0x7fff_ffff_ffff_ffffn,
);
export const uhyper: JsonConverter = /* @__PURE__ */ createBigIntConverter(0n, 0xffff_ffff_ffff_ffffn);

function formatFloatingPoint(value: number): Json {
  // JSON has a -0, but `JSON.stringify` drops its sign.
  if (Object.is(value, -0)) return "-0";
  return Number.isFinite(value) ? value : String(value);
}

function parseFloatingPoint(json: unknown, type: string, round: (value: number) => number): number {
  if (json === "NaN" || json === "Infinity" || json === "-Infinity" || json === "-0") return Number(json);
  if (typeof json !== "number")
    throw createMismatchError('a number, "NaN", "Infinity", "-Infinity" or "-0"', json);
  const value = round(json);
  if (!Number.isFinite(value)) throw createJsonError(`number ${json} is outside the finite range of ${type}`);
  return value;
}

/** Returns a short decimal that rounds to `float`: 0.1 instead of 0.10000000149011612. */
function toShortestDecimal(float: number): number {
  for (let digitCount = 6; float !== 0 && digitCount <= MAX_FLOAT_DIGITS; digitCount++) {
    const candidate = Number(float.toPrecision(digitCount));
    if (Math.fround(candidate) === float) return candidate;
  }
  return float;
}

export const double: JsonConverter = {
  toJson: (value) => formatFloatingPoint(value as number),
  fromJson: (json) => parseFloatingPoint(json, "double", Number),
};

export const float: JsonConverter = {
  toJson: (value) => formatFloatingPoint(toShortestDecimal(Math.fround(value as number))),
  fromJson: (json) => parseFloatingPoint(json, "float", Math.fround),
};

/** V8 keeps an array of up to 64 bytes on its heap, but `fromHex` always allocates an external buffer. */
const MAX_SHORT_HEX_CHARS = 128;

/** Returns -1 if `code` is not a hex digit. */
function parseHexDigit(code: number): number {
  if (code >= 0x30 && code <= 0x39) return code - 0x30;
  const lowerCaseCode = code | 0x20;
  return lowerCaseCode >= 0x61 && lowerCaseCode <= 0x66 ? lowerCaseCode - 0x57 : -1;
}

/** Returns undefined if `json` is not valid hex of at most `MAX_SHORT_HEX_CHARS`. */
function parseShortHex(json: unknown): Uint8Array | undefined {
  if (typeof json !== "string" || json.length > MAX_SHORT_HEX_CHARS || json.length % 2 !== 0)
    return undefined;
  const bytes = new Uint8Array(json.length >> 1);
  for (let i = 0; i < bytes.length; i++) {
    const byte = (parseHexDigit(json.charCodeAt(2 * i)) << 4) | parseHexDigit(json.charCodeAt(2 * i + 1));
    if (byte < 0) return undefined;
    bytes[i] = byte;
  }
  return bytes;
}

function parseHex(json: unknown): Uint8Array {
  try {
    return parseShortHex(json) ?? Uint8Array.fromHex(json as string);
  } catch {
    throw createMismatchError("a string of hex digits, two for each byte", json);
  }
}

export const opaque: JsonConverter = { toJson: (value) => (value as Uint8Array).toHex(), fromJson: parseHex };

/** If several enumerators have the same value, `toJson` returns the first name. */
export function createEnumConverter(
  members: Readonly<Record<string, number>>,
  openness?: "open",
): JsonConverter {
  const values = new Map<unknown, number>(Object.entries(members));
  const names = new Map<unknown, string>();
  for (const [name, value] of Object.entries(members).reverse()) {
    names.set(value, name);
    values.set(value, value);
  }
  return {
    toJson: (value) => names.get(value) ?? (value as number),
    fromJson(json, state) {
      const value =
        values.get(json) ?? (openness && typeof json === "number" ? int.fromJson(json, state) : undefined);
      if (value === undefined) throw createMismatchError(`one of ${formatNames(Object.keys(members))}`, json);
      return value;
    },
  };
}

/** The structure of an `extern` type is unknown, so its JSON representation is its encoding in hex. */
export function createExternConverter<T>(codec: Codec<T>): JsonConverter {
  return {
    toJson: (value) => codec.encode(value as T).toHex(),
    fromJson(json) {
      try {
        return codec.decode(parseHex(json));
      } catch (error) {
        throw error instanceof XdrError ? createJsonError(error.reason) : error;
      }
    },
  };
}
