// JSON converters for composite types: structs, unions, arrays and optionals.
import { within } from "../error.ts";
import { MAX_DEPTH } from "../limits.ts";
import {
  castToJson,
  createJsonError,
  createMismatchError,
  formatNames,
  type Json,
  type JsonConverter,
  type ParseState,
  quoteText,
} from "./converter.ts";

/**
 * Only prevents stack overflow. The binary codec enforces the exact limit, which excludes the levels of
 * non-recursive types.
 */
const MAX_JSON_DEPTH = MAX_DEPTH + 500;

type Fields = Record<string, unknown>;

/** A converter, or the JSON codec of a named type. */
export type ConverterSource = JsonConverter | { readonly converter: JsonConverter };

/** A union arm: its case labels and, unless the arm is `void`, its field name and converter. */
type Arm = readonly [
  labels: readonly (number | boolean)[] | "default",
  name?: string,
  part?: ConverterSource,
];

export function getConverter(source: ConverterSource): JsonConverter {
  return "converter" in source ? source.converter : source;
}

function enterLevel(state: ParseState): void {
  if (++state.depth > MAX_JSON_DEPTH)
    throw createJsonError(`nesting depth exceeds the maximum of ${MAX_DEPTH} levels`);
}

function requireObject(json: unknown): Fields {
  if (typeof json !== "object" || json === null || Array.isArray(json))
    throw createMismatchError("an object", json);
  return json as Fields;
}

/** Ignores inherited properties, because an XDR field may be named `constructor`. */
function getOwnProperty(object: Fields, name: string): unknown {
  return Object.hasOwn(object, name) ? object[name] : undefined;
}

interface FieldNames {
  readonly names: readonly string[];
  readonly nameSet: ReadonlySet<string>;
}

function indexNames(names: readonly string[]): FieldNames {
  return { names, nameSet: new Set(names) };
}

/**
 * Rejects unknown fields, and enters the object's nesting level. Returns true if the keys of `object` are exactly
 * `names`, in that order.
 */
function enterObject(object: Fields, { names, nameSet }: FieldNames, state: ParseState): boolean {
  const keys = Object.keys(object);
  let isCanonical = keys.length === names.length;
  for (let i = 0; i < keys.length; i++) {
    if (keys[i] === names[i]) continue;
    isCanonical = false;
    if (!nameSet.has(keys[i]))
      throw createJsonError(`unknown field ${quoteText(keys[i])}; expected ${formatNames(names) || "none"}`);
  }
  state.keyCount += keys.length;
  enterLevel(state);
  return isCanonical;
}

/**
 * @param createToJson Returns a `toJson` that builds the object with a literal, which is several times faster than
 * assigning fields by name. Modules from an older `icsgen` omit it.
 */
export function createStructConverter<Name extends string>(
  sources: Readonly<Record<Name, ConverterSource>>,
  createToJson?: (converters: Record<Name, JsonConverter>) => (value: Record<Name, Json>) => Json,
): JsonConverter {
  const names = Object.keys(sources);
  const fieldNames = indexNames(names);
  const converters = Object.values<ConverterSource>(sources).map(getConverter);
  const convertersByName = Object.fromEntries(names.map((name, i) => [name, converters[i]]));
  const assignFields = (value: unknown): Json => {
    const json: Record<string, Json> = {};
    for (let i = 0; i < names.length; i++) json[names[i]] = converters[i].toJson((value as Fields)[names[i]]);
    return json;
  };
  return {
    toJson: (createToJson?.(convertersByName as Record<Name, JsonConverter>) ??
      assignFields) as JsonConverter["toJson"],
    fromJson(json, state) {
      const object = requireObject(json);
      const isCanonical = enterObject(object, fieldNames, state);
      const isInPlace = isCanonical && state.ownsInput;
      const value: Fields = isInPlace ? object : {};
      let i = 0;
      try {
        for (; i < names.length; i++) {
          const field = isCanonical ? object[names[i]] : getOwnProperty(object, names[i]);
          const converted = converters[i].fromJson(field, state);
          if (!isInPlace || !Object.is(converted, field)) value[names[i]] = converted;
        }
      } catch (error) {
        throw within(error, names[i]);
      }
      state.depth--;
      return value;
    },
  };
}

/** `names` has the name of the discriminant and, unless the arm is `void`, that of its field. */
interface UnionArm extends FieldNames {
  readonly converter: JsonConverter | undefined;
}

/** The JSON form of a union is an object that contains the discriminant and the arm's field. */
export function createUnionConverter(
  tagName: string,
  tagSource: ConverterSource,
  arms: readonly Arm[],
): JsonConverter {
  const tag = getConverter(tagSource);
  const armsByLabel = new Map<unknown, UnionArm>();
  for (const [labels, name, source] of arms) {
    const arm = {
      ...indexNames(name ? [tagName, name] : [tagName]),
      converter: source && getConverter(source),
    };
    for (const label of labels === "default" ? [labels] : labels) armsByLabel.set(label, arm);
  }
  const selectArm = (label: unknown, json: unknown): UnionArm => {
    const arm = armsByLabel.get(label) ?? armsByLabel.get("default");
    if (!arm) throw createMismatchError("a case label of the union", json);
    return arm;
  };
  return {
    toJson(value) {
      const label = (value as Fields)[tagName];
      const { names, converter } = selectArm(label, value);
      const json: Record<string, Json> = {};
      json[tagName] = tag.toJson(label);
      if (converter) json[names[1]] = converter.toJson((value as Fields)[names[1]]);
      return json;
    },
    fromJson(json, state) {
      const object = requireObject(json);
      let step: string | undefined = tagName;
      try {
        const tagJson = getOwnProperty(object, tagName);
        const label = tag.fromJson(tagJson, state);
        const arm = selectArm(label, tagJson);
        step = undefined;
        const value: Fields = enterObject(object, arm, state) && state.ownsInput ? object : {};
        value[tagName] = label;
        step = arm.names[1];
        if (arm.converter) value[step] = arm.converter.fromJson(getOwnProperty(object, step), state);
        state.depth--;
        return value;
      } catch (error) {
        throw within(error, step);
      }
    },
  };
}

/** Creates the converter of an array or a linked list. */
export function createArrayConverter(source: ConverterSource): JsonConverter {
  const element = getConverter(source);
  return {
    toJson(value) {
      // Unlike `slice`, this returns a plain array for an instance of a subclass. An empty list may be null.
      const items = ([] as Json[]).concat((value ?? []) as Json[]);
      if (element.toJson === castToJson) return items;
      for (let i = 0; i < items.length; i++) items[i] = element.toJson(items[i]);
      return items;
    },
    fromJson(json, state) {
      if (!Array.isArray(json)) throw createMismatchError("an array", json);
      enterLevel(state);
      const items: unknown[] = state.ownsInput ? json : [];
      let i = 0;
      try {
        for (; i < json.length; i++) items[i] = element.fromJson(json[i], state);
      } catch (error) {
        throw within(error, i);
      }
      state.depth--;
      return items;
    },
  };
}

export function createOptionalConverter(source: ConverterSource): JsonConverter {
  const element = getConverter(source);
  return {
    toJson: (value) => (value === null || value === undefined ? null : element.toJson(value)),
    fromJson: (json, state) => (json === null || json === undefined ? null : element.fromJson(json, state)),
  };
}
