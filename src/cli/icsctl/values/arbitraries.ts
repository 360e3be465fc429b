import type { Arbitrary } from "fast-check";
import * as fc from "fast-check";
import { assignSchemaNames, type Names } from "../../../../idl/emit/index.ts";
import {
  type Arm,
  resolveTypedefs,
  type Schema,
  type Struct,
  type Type,
  type TypeDefinition,
  type Union,
} from "../../../../idl/schema.ts";
import { findTerminatingArms, listReachableArms, listUnlabelledTags } from "./union-arms.ts";

/**
 * Maximum nesting of optionals, variable-length arrays and unions. Beyond this depth, only minimal values are
 * generated.
 */
const MAX_DEPTH = 5;
const MAX_ELEMENTS = 3;
/**
 * Bounds types with a high branching factor: after this many optional nodes, only minimal values are
 * generated.
 */
const MAX_NODE_COUNT = 2000;
/** Exceeds the length thresholds at which the string and opaque codecs switch copy strategy. */
const MAX_BYTES = 80;

/** Excludes NUL, which terminates a C string. U+DCFF represents the byte 0xff, which is invalid in UTF-8. */
const ASCII = fc.integer({ min: 1, max: 0x7f }).map((code) => String.fromCharCode(code));
const ANY_CHARACTER = fc.oneof(ASCII, fc.constantFrom("é", "ж", "日", "😀", "\ufeff", "\udcff"));

/**
 * Generates random values of a schema's types, in the generated code's representation, that C can also
 * represent.
 */
export class Arbitraries {
  private readonly cacheByDepth = Array.from(
    { length: MAX_DEPTH + 1 },
    () => new Map<TypeDefinition, Arbitrary<unknown>>(),
  );
  private readonly names: Names;
  private readonly terminatingArms: ReadonlyMap<Union, Arm>;
  /** The number of optional nodes in the value that is being generated. */
  private nodeCount = 0;

  constructor(schema: Schema) {
    this.names = assignSchemaNames(schema);
    this.terminatingArms = findTerminatingArms(schema);
  }

  /** Returns an arbitrary for values of `definition`. */
  createArbitrary(definition: TypeDefinition): Arbitrary<unknown> {
    return this.createTypeArbitrary({ kind: "named", definition });
  }

  /** Returns an arbitrary for values of `type`, which may be anonymous. */
  createTypeArbitrary(type: Type): Arbitrary<unknown> {
    const values = this.createType(type, MAX_DEPTH);
    return createDynamicArbitrary(() => {
      this.nodeCount = 0;
      return values;
    });
  }

  private limitNodeCount(unrestricted: Arbitrary<unknown>, minimal: Arbitrary<unknown>): Arbitrary<unknown> {
    return createDynamicArbitrary(() => (this.nodeCount < MAX_NODE_COUNT ? unrestricted : minimal));
  }

  private countNodes(values: Arbitrary<unknown>): Arbitrary<unknown> {
    return values.map((value) => {
      this.nodeCount += value instanceof Uint8Array ? 1 + Math.floor(value.length / MAX_BYTES) : 1;
      return value;
    });
  }

  private getDefinition(definition: TypeDefinition, depth: number): Arbitrary<unknown> {
    const arbitrary = this.cacheByDepth[depth].get(definition) ?? this.createDefinition(definition, depth);
    this.cacheByDepth[depth].set(definition, arbitrary);
    return arbitrary;
  }

  private createDefinition(definition: TypeDefinition, depth: number): Arbitrary<unknown> {
    switch (definition.kind) {
      case "typedef": {
        const { type } = definition;
        if (type.kind !== "opaque" || type.fixed) return this.createType(type, depth);
        // A service file's `bytes` declaration maps a C string to this type, so exclude NUL bytes.
        return fc.uint8Array({ ...getLengthConstraints(type, MAX_BYTES), min: 1 });
      }
      case "enum":
        return fc.constantFrom(...definition.members.map(({ value }) => value));
      case "struct":
        return this.createStruct(definition, depth);
      case "union": {
        const terminatingArm = depth === 0 ? this.terminatingArms.get(definition) : undefined;
        const arms = terminatingArm ? [terminatingArm] : listReachableArms(definition);
        const values = fc.oneof(
          ...arms.map((arm) => this.createArm(definition, arm, Math.max(depth - 1, 0))),
        );
        return depth === 0 ? values : this.limitNodeCount(values, this.getDefinition(definition, 0));
      }
      case "extern":
        throw new Error(
          `cannot generate values of extern type '${definition.name}', which has no XDR definition`,
        );
    }
  }

  private createStruct(struct: Struct, depth: number): Arbitrary<unknown> {
    const members = struct.fields.map(
      (field) => [this.names.getName(field), this.createType(field.type, depth)] as const,
    );
    const element = createRecord(members);
    if (struct.link) {
      const createList = (maxLength: number) =>
        fc.array(this.countNodes(element), { minLength: 1, maxLength });
      return this.limitNodeCount(createList(MAX_ELEMENTS), createList(1));
    }
    const boundIndex = struct.fields.findIndex((field) => field.isBoundedByPrevious) - 1;
    if (boundIndex < 0) return element;
    return createRecord(
      members.with(boundIndex, [members[boundIndex][0], fc.integer({ min: MAX_BYTES, max: 1024 })]),
    );
  }

  private createArm(union: Union, { labels, field }: Arm, depth: number): Arbitrary<unknown> {
    const values = labels.length > 0 ? labels.map(({ value }) => value) : listUnlabelledTags(union);
    const tags = resolveTypedefs(union.discriminant.type).kind === "bool" ? values.map(Boolean) : values;
    const tag = [this.names.getName(union.discriminant), fc.constantFrom<unknown>(...tags)] as const;
    return createRecord(
      field ? [tag, [this.names.getName(field), this.createType(field.type, depth)]] : [tag],
    );
  }

  private createType(type: Type, depth: number): Arbitrary<unknown> {
    const values = this.createUncountedType(type, depth);
    return depth < MAX_DEPTH ? this.countNodes(values) : values;
  }

  private createUncountedType(type: Type, depth: number): Arbitrary<unknown> {
    switch (type.kind) {
      case "int": {
        const max = 2 ** (type.signed ? type.bits - 1 : type.bits) - 1;
        return fc.integer({ min: type.signed === true ? -max - 1 : 0, max });
      }
      case "hyper":
        return type.signed ? fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n) : fc.bigInt(0n, 2n ** 64n - 1n);
      case "bool":
        return fc.boolean();
      case "float":
        return fc.float();
      case "double":
        return fc.double();
      case "quadruple":
        return fc.uint8Array({ minLength: 16, maxLength: 16 });
      case "opaque":
        return fc.uint8Array(getLengthConstraints(type, MAX_BYTES));
      case "string":
        return createString(Math.min(type.size, MAX_BYTES));
      case "array":
        if (type.fixed && type.size > 0)
          return fc.array(this.createType(type.element, depth), getLengthConstraints(type, 0));
        if (depth === 0) return fc.constant([]);
        return this.limitNodeCount(
          fc.array(this.createType(type.element, depth - 1), getLengthConstraints(type, MAX_ELEMENTS)),
          fc.constant([]),
        );
      case "optional":
        return this.createOptional(type.element, depth);
      case "named":
        return this.getDefinition(type.definition, depth);
    }
  }

  private createOptional(element: Type, depth: number): Arbitrary<unknown> {
    const target = resolveTypedefs(element);
    const absent = isList(element) ? [] : null;
    if (depth === 0) return fc.constant(absent);
    const present = this.createType(element, depth - 1);
    // An optional of an optional boxes its value, so that the two kinds of absence stay apart.
    const isBoxed = target.kind === "optional" && !isList(target.element);
    const values = fc.option(isBoxed ? createRecord([["value", present]]) : present, {
      nil: absent,
      freq: 3,
    });
    return this.limitNodeCount(values, fc.constant(absent));
  }
}

function createDynamicArbitrary(selectArbitrary: () => Arbitrary<unknown>): Arbitrary<unknown> {
  return fc.constant(null).chain(selectArbitrary);
}

function isList(type: Type): boolean {
  const target = resolveTypedefs(type);
  return (
    target.kind === "named" && target.definition.kind === "struct" && target.definition.link !== undefined
  );
}

function createRecord(members: readonly (readonly [string, Arbitrary<unknown>])[]): Arbitrary<unknown> {
  return fc
    .tuple(...members.map(([, arbitrary]) => arbitrary))
    .map((values) => Object.fromEntries(members.map(([name], index) => [name, values[index]])));
}

function getLengthConstraints(
  { fixed, size }: { fixed: boolean; size: number },
  maxLength: number,
): fc.ArrayConstraints {
  return { minLength: fixed ? size : 0, maxLength: fixed ? size : Math.min(size, maxLength), size: "max" };
}

function createString(maxBytes: number): Arbitrary<string> {
  return fc.oneof(
    fc.string({ unit: ASCII, maxLength: maxBytes, size: "max" }),
    fc.string({ unit: ANY_CHARACTER, maxLength: maxBytes >> 2, size: "max" }),
  );
}
