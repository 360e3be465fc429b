// Computes the part of a decoded value's heap size that depends only on its type. The Reader adds the
// remainder during decoding: strings, opaques, arrays, present optionals, list elements and extern values.
import {
  ARRAY_BYTES,
  BIGINT_BYTES,
  EMPTY_ARRAY_BYTES,
  HEAP_NUMBER_BYTES,
  OBJECT_BYTES,
  SLOT_BYTES,
} from "../../xdr/heap-costs.ts";
import { resolveTypedefs, type Struct, type Type, type Union } from "../schema.ts";

/** The number of in-object property slots that V8 allocates for `{}`. */
const EMPTY_OBJECT_SLOTS = 4;
/** V8 stores properties beyond this count in a separate array, which has a header and spare capacity. */
const MAX_IN_OBJECT_PROPERTIES = 252;
const PROPERTY_ARRAY_BYTES = 5 * SLOT_BYTES;
/**
 * Above these property counts V8 uses dictionary mode, for a literal and for a constructed object
 * respectively.
 */
const MAX_FAST_LITERAL_PROPERTIES = 127;
const MAX_FAST_ASSIGNED_PROPERTIES = 1020;
/** A dictionary entry has three slots, and the load factor can be as low as one third. */
const DICTIONARY_ENTRY_BYTES = 9 * SLOT_BYTES;
/** Keeps the cost of exponentially nested structs an exact integer. */
const MAX_COST_BYTES = 2 ** 40;

/** Returns the heap size of an object, excluding its property values. */
export function getObjectBytes(propertyCount: number, isLiteral = false): number {
  if (propertyCount > (isLiteral ? MAX_FAST_LITERAL_PROPERTIES : MAX_FAST_ASSIGNED_PROPERTIES)) {
    return OBJECT_BYTES + propertyCount * DICTIONARY_ENTRY_BYTES;
  }
  const overflowBytes = propertyCount > MAX_IN_OBJECT_PROPERTIES ? PROPERTY_ARRAY_BYTES : 0;
  return OBJECT_BYTES + (propertyCount || EMPTY_OBJECT_SLOTS) * SLOT_BYTES + overflowBytes;
}

/**
 * Whether `keys` require an object literal. A constructor cannot assign `valueOf` if `Object.prototype` is
 * frozen.
 */
export function needsLiteral(keys: readonly string[]): boolean {
  return keys.length === 0 || keys.some((key) => key in Object.prototype);
}

/** Returns the heap size of a boxed scalar of type `declared`, or 0 for any other type. */
function getScalarBytes(declared: Type): number {
  const type = resolveTypedefs(declared);
  if (type.kind === "hyper") return BIGINT_BYTES;
  const isUint32 = type.kind === "int" && type.bits === 32 && !type.signed;
  return isUint32 || type.kind === "float" || type.kind === "double" ? HEAP_NUMBER_BYTES : 0;
}

/**
 * Returns the heap size of a union with its largest scalar arm, so that scalar arms need no `r.charge` call.
 */
function getUnionBytes({ discriminant, arms }: Union): number {
  const hasLargeTag = arms.some(
    ({ labels }) => labels.length === 0 || labels.some(({ value }) => value >= 2 ** 31),
  );
  const armBytes = arms.reduce((max, { field }) => Math.max(max, field ? getScalarBytes(field.type) : 0), 0);
  return getObjectBytes(2) + armBytes + (hasLargeTag ? getScalarBytes(discriminant.type) : 0);
}

export class HeapCosts {
  private readonly structBytes = new Map<Struct, number>();

  /** Returns the heap size of a value of type `declared`, excluding the slot that references the value. */
  getValueBytes(declared: Type): number {
    const type = resolveTypedefs(declared);
    if (type.kind === "optional") {
      const element = resolveTypedefs(type.element);
      const isList =
        element.kind === "named" && element.definition.kind === "struct" && element.definition.link;
      return isList ? EMPTY_ARRAY_BYTES : 0;
    }
    if (type.kind !== "named") return getScalarBytes(type);
    const { definition } = type;
    if (definition.kind === "union") return getUnionBytes(definition);
    if (definition.kind !== "struct") return 0;
    return this.getStructBytes(definition) + (definition.link ? ARRAY_BYTES + SLOT_BYTES : 0);
  }

  /** Returns the heap size of a struct, or of one linked-list element. */
  getStructBytes(struct: Struct): number {
    return this.structBytes.getOrInsertComputed(struct, ({ fields }) => {
      const objectBytes = getObjectBytes(fields.length, needsLiteral(fields.map(({ name }) => name)));
      const byteCount = fields.reduce((sum, { type }) => sum + this.getValueBytes(type), objectBytes);
      return Math.min(byteCount, MAX_COST_BYTES);
    });
  }

  /** Returns the heap size of an array element, excluding its slot. V8 stores number elements unboxed. */
  getElementBytes(element: Type): number {
    return getScalarBytes(element) === HEAP_NUMBER_BYTES ? 0 : this.getValueBytes(element);
  }

  /** Returns the heap size that an arm of type `arm` adds to `getUnionBytes`. */
  getArmBytes(arm: Type): number {
    return this.getValueBytes(arm) - getScalarBytes(arm);
  }
}
