import type { Codec } from "../codec.ts";
import { within } from "../error.ts";
import {
  type ConverterSource,
  createArrayConverter,
  createOptionalConverter,
  createStructConverter,
  createUnionConverter,
  getConverter,
} from "./containers.ts";
import { type Json, type JsonConverter, LazyConverter, type ParseState } from "./converter.ts";
import {
  bool,
  createEnumConverter,
  createExternConverter,
  double,
  float,
  hyper,
  int,
  opaque,
  string,
  uhyper,
} from "./scalars.ts";
import { checkSyntax, mayHaveDuplicateKeys, parseJson } from "./syntax.ts";
import { validateValue } from "./validation.ts";

/** Converts values of one XDR type to and from JSON, losslessly. Methods throw `XdrError` for invalid input. */
export interface JsonCodec<T> {
  /** Validates `value`, and returns data that `JSON.stringify` can serialize. */
  toJson(value: T): Json;
  /** Converts parsed JSON to a value. Rejects unknown fields and values that the binary codec cannot encode. */
  fromJson(json: unknown): T;
  /** Serializes `toJson(value)` with `indent` spaces per level. Default: a single line. */
  stringify(value: T, indent?: number): string;
  /** Parses `text`, which may start with a BOM, and applies `fromJson`. Also rejects duplicate fields. */
  parse(text: string): T;
  /** Used by the JSON codecs of enclosing types. Not for application code. */
  readonly converter: JsonConverter;
}

const CONVERTERS = {
  int,
  hyper,
  uhyper,
  bool,
  float,
  double,
  string,
  opaque,
  enum: createEnumConverter,
  extern: createExternConverter,
  struct: createStructConverter,
  union: createUnionConverter,
  array: createArrayConverter,
  optional: createOptionalConverter,
};

/**
 * Creates the JSON codec of a type. Used by generated modules.
 * @param codec The type's binary codec, which validates values.
 * @param compose Builds the type's converter from the built-in converters. Called once, on first use.
 */
export function defineJson<T>(
  codec: Codec<T>,
  compose: (converters: typeof CONVERTERS) => ConverterSource,
): JsonCodec<T> {
  const converter = new LazyConverter(() => getConverter(compose(CONVERTERS)));

  function convertInput<Input>(
    convert: (input: Input, state: ParseState) => unknown,
    input: Input,
    ownsInput: boolean,
  ): T {
    let value: T;
    try {
      value = convert(input, { depth: 0, keyCount: 0, ownsInput }) as T;
    } catch (error) {
      throw within(error, codec.name);
    }
    return validateValue(codec, value);
  }

  function parseText(text: string, state: ParseState): unknown {
    const value = converter.fromJson(parseJson(text), state);
    if (mayHaveDuplicateKeys(text, state.keyCount)) checkSyntax(text);
    return value;
  }

  const toJson = (value: T): Json => converter.toJson(validateValue(codec, value));
  return {
    converter,
    toJson,
    fromJson: (json) => convertInput(converter.fromJson, json, false),
    stringify: (value, indent) => JSON.stringify(toJson(value), undefined, indent),
    parse: (text) => convertInput(parseText, text.startsWith("\ufeff") ? text.slice(1) : text, true),
  };
}
