// Limits the value count of zero-size types. Input size limits do not bound that count, and each definition
// can double it.
import type { Diagnostics } from "../diagnostics.ts";
import { MAX_EMPTY_VALUES } from "../limits.ts";
import { getFields } from "../print.ts";
import type { Schema, Type, TypeDefinition } from "../schema.ts";

/**
 * The number of values in one instance of a zero-size type, including itself. Both counts are NaN for other
 * types.
 */
interface Count {
  readonly all: number;
  /** The count without array elements, which the Reader counts at run time. */
  readonly outsideArrays: number;
}

const ONE: Count = { all: 1, outsideArrays: 1 };
const NOT_EMPTY: Count = { all: Number.NaN, outsideArrays: Number.NaN };
const counts = new WeakMap<TypeDefinition, Count>();

export function countEmptyValues(type: Type): Count {
  if ("fixed" in type && type.fixed && type.size === 0) return ONE;
  if (type.kind === "array" && type.fixed) {
    const { all } = countEmptyValues(type.element);
    return Number.isNaN(all) ? NOT_EMPTY : { all: 1 + type.size * all, outsideArrays: 1 };
  }
  if (type.kind !== "named") return NOT_EMPTY;
  const { definition } = type;
  const count = counts.get(definition) ?? countDefinitionValues(definition);
  counts.set(definition, count);
  return count;
}

function countDefinitionValues(definition: TypeDefinition): Count {
  if (definition.kind === "typedef") return countEmptyValues(definition.type);
  if (definition.kind !== "struct") return NOT_EMPTY;
  return getFields(definition)
    .map(({ type }) => countEmptyValues(type))
    .reduce((a, b) => ({ all: a.all + b.all, outsideArrays: a.outsideArrays + b.outsideArrays }), ONE);
}

/**
 * Rejects zero-size types with more than `MAX_EMPTY_VALUES` values. Requires that no type contains itself.
 */
export function checkEmptyTypes({ types }: Schema, diagnostics: Diagnostics): void {
  for (const definition of types) {
    if (countEmptyValues({ kind: "named", definition }).all > MAX_EMPTY_VALUES) {
      const message = `zero-size type '${definition.name}' exceeds the limit of ${MAX_EMPTY_VALUES} values`;
      diagnostics.abort({ ...definition.location, length: definition.name.length }, message);
    }
  }
}
