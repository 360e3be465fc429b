import { describeValue, NO_OFFSET, XdrError } from "../error.ts";
import { escapeCodeUnit } from "../text/escape.ts";

const MAX_QUOTED_CHARS = 60;
const MAX_LISTED_NAMES = 12;

/** A JSON value, as accepted by `JSON.stringify` and returned by `JSON.parse`. */
export type Json = null | boolean | number | string | Json[] | { [key: string]: Json };

/** The state of one conversion from JSON. */
export interface ParseState {
  depth: number;
  /** The total number of keys in the objects converted so far. */
  keyCount: number;
  /** True if the input has no other owner, so that its objects and arrays are converted in place. */
  readonly ownsInput: boolean;
}

/** Converts values of one type to and from JSON. The binary codec checks bounds and ranges. No method uses `this`. */
export interface JsonConverter {
  /** Requires that the binary codec has validated `value`. */
  toJson(value: unknown): Json;
  /** `json` is undefined for an omitted field. */
  fromJson(json: unknown, state: ParseState): unknown;
}

/**
 * The converter of a named type. It is built on first use, because types may have forward references and most are
 * never used. It then takes the methods of the built converter, so that a reference to a type adds no stack frame.
 */
export class LazyConverter implements JsonConverter {
  toJson: JsonConverter["toJson"] = (value) => this.resolveConverter().toJson(value);
  fromJson: JsonConverter["fromJson"] = (json, state) => this.resolveConverter().fromJson(json, state);
  private readonly build: () => JsonConverter;
  private resolved: JsonConverter | undefined;

  constructor(build: () => JsonConverter) {
    this.build = build;
  }

  private resolveConverter(): JsonConverter {
    let converter: JsonConverter = this;
    while (converter instanceof LazyConverter) converter = converter.resolved ?? converter.build();
    this.resolved = converter;
    this.toJson = converter.toJson;
    this.fromJson = converter.fromJson;
    return converter;
  }
}

/** The `toJson` of each type whose values are their own JSON form. */
export function castToJson(value: unknown): Json {
  return value as Json;
}

export function createJsonError(reason: string): XdrError {
  return new XdrError(reason, NO_OFFSET);
}

export function createMismatchError(description: string, json: unknown): XdrError {
  if (json === undefined) return createJsonError(`missing required value: expected ${description}`);
  return createJsonError(
    `expected ${description}, got ${typeof json === "string" ? quoteText(json) : describeValue(json)}`,
  );
}

/** Truncates `text` to `MAX_QUOTED_CHARS`, quotes it, and escapes all but printable ASCII characters. */
export function quoteText(text: string): string {
  const truncated = text.length > MAX_QUOTED_CHARS ? `${text.slice(0, MAX_QUOTED_CHARS)}...` : text;
  return JSON.stringify(truncated).replace(/[^ -~]/g, escapeCodeUnit);
}

export function formatNames(names: readonly string[]): string {
  return names.slice(0, MAX_LISTED_NAMES).join(", ") + (names.length > MAX_LISTED_NAMES ? ", ..." : "");
}
