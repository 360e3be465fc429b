// Computes the wire sizes, nesting depths and recursion of types for the emitter.
import {
  type Enum,
  resolveTypedefs,
  type Struct,
  type Type,
  type TypeDefinition,
  toStruct,
} from "../schema.ts";
import { HeapCosts } from "./heap-costs.ts";

/**
 * A nested struct with at most this number of structs and scalars is inlined, and shares its parent's bounds
 * check.
 */
const MAX_FLAT_PARTS = 24;
/**
 * Types nested deeper than this limit could overflow the stack, so they get the depth check of recursive
 * types.
 */
const MAX_UNGUARDED_HEIGHT = 200;

/** A type that is encoded as one value of four or eight bytes. */
export type Scalar = Extract<Type, { kind: "int" | "hyper" }> | { kind: "bool" | "float" | "double" } | Enum;

export function toNamedType(definition: TypeDefinition): Type {
  return { kind: "named", definition };
}

export function toScalar(type: Type): Scalar | undefined {
  const actual = resolveTypedefs(type);
  if (actual.kind === "named") return actual.definition.kind === "enum" ? actual.definition : undefined;
  if (actual.kind === "int" || actual.kind === "hyper") return actual;
  const { kind } = actual;
  return kind === "bool" || kind === "float" || kind === "double" ? { kind } : undefined;
}

/** Returns struct `T` if `type` is `T *` and `T` is a linked-list element. */
export function toListElement(type: Type): Struct | undefined {
  const actual = resolveTypedefs(type);
  const struct = actual.kind === "optional" ? toStruct(actual.element) : undefined;
  return struct?.link ? struct : undefined;
}

/** Whether `null` is a value of `type`, in which case an optional of `type` must box its value. */
export function isNullable(type: Type): boolean {
  return resolveTypedefs(type).kind === "optional" && !toListElement(type);
}

function getReferencedDefinition(type: Type): TypeDefinition | undefined {
  if (type.kind === "array" || type.kind === "optional") return getReferencedDefinition(type.element);
  return type.kind === "named" ? type.definition : undefined;
}

function getMemberTypes(definition: TypeDefinition): Type[] {
  if (definition.kind === "typedef") return [definition.type];
  if (definition.kind === "struct") return definition.fields.map((field) => field.type);
  return definition.kind === "union" ? definition.arms.flatMap((arm) => arm.field?.type ?? []) : [];
}

function getDependencies(definition: TypeDefinition): TypeDefinition[] {
  return getMemberTypes(definition).flatMap((type) => getReferencedDefinition(type) ?? []);
}

/**
 * Yields strongly connected components, dependencies first (Tarjan's algorithm, iterative to avoid stack
 * overflow).
 */
function* findComponents(definitions: readonly TypeDefinition[]): Generator<TypeDefinition[]> {
  const lowLinks = new Map<TypeDefinition, number>();
  const stack: TypeDefinition[] = [];
  const path: { definition: TypeDefinition; index: number; pending: TypeDefinition[] }[] = [];
  const visitDefinition = (definition: TypeDefinition): void => {
    lowLinks.set(definition, stack.length);
    path.push({ definition, index: stack.length, pending: getDependencies(definition) });
    stack.push(definition);
  };
  for (const root of definitions) {
    if (!lowLinks.has(root)) visitDefinition(root);
    for (let top = path.at(-1); top; top = path.at(-1)) {
      const next = top.pending.at(-1);
      const lowLink = lowLinks.get(top.definition) ?? top.index;
      if (next && !lowLinks.has(next)) visitDefinition(next);
      else if (next) {
        lowLinks.set(top.definition, Math.min(lowLink, lowLinks.get(next) ?? lowLink));
        top.pending.pop();
      } else {
        path.pop();
        if (lowLink < top.index) continue;
        const component = stack.splice(top.index);
        for (const member of component) lowLinks.set(member, Number.POSITIVE_INFINITY);
        yield component;
      }
    }
  }
}

export class Layout {
  readonly heapCosts: HeapCosts = new HeapCosts();
  private readonly heights = new Map<TypeDefinition, number>();
  private readonly guarded = new Set<TypeDefinition>();
  private readonly repeated = new Set<TypeDefinition>();
  private readonly minBytes = new Map<TypeDefinition, number>();
  private readonly flatPartCounts = new Map<Struct, number>();

  constructor(definitions: readonly TypeDefinition[]) {
    for (const component of findComponents(definitions)) {
      for (const definition of component) this.measureDefinition(definition, component.length > 1);
    }
    for (const definition of definitions) {
      if (this.guarded.has(definition) || (definition.kind === "struct" && definition.link)) {
        this.repeated.add(definition);
      }
      for (const part of getMemberTypes(definition)) {
        const element = part.kind === "array" && getReferencedDefinition(part);
        if (element) this.repeated.add(element);
      }
    }
    // A Set iterator also visits entries added during iteration, so this loop computes the transitive
    // closure.
    for (const definition of this.repeated) {
      for (const dependency of getDependencies(definition)) this.repeated.add(dependency);
    }
  }

  /** Whether a value can contain many instances of `definition`: in an array, a linked list or a tree. */
  isRepeated(definition: TypeDefinition): boolean {
    return this.repeated.has(definition);
  }

  /**
   * Whether the routines for `type` must check the nesting depth, because `type` is recursive or deeply
   * nested.
   */
  isGuarded(type: Type): boolean {
    const definition = getReferencedDefinition(type);
    return definition !== undefined && this.guarded.has(definition);
  }

  /**
   * Whether `type` is a scalar or a small struct of flat types. For a flat type, `getMinBytes` is the exact
   * size.
   */
  isFlat(type: Type): boolean {
    return this.countFlatParts(type) <= MAX_FLAT_PARTS;
  }

  /** Returns a lower bound for the encoded size of `type`, in bytes. */
  getMinBytes(type: Type): number {
    switch (type.kind) {
      case "hyper":
      case "double":
        return 8;
      case "quadruple":
        return 16;
      case "opaque":
        return type.fixed ? Math.ceil(type.size / 4) * 4 : 4;
      case "array":
        return type.fixed ? Math.min(type.size && type.size * this.getMinBytes(type.element), 2 ** 32) : 4;
      case "named":
        return this.minBytes.get(type.definition) ?? this.computeMinBytes(type.definition);
      default:
        return 4;
    }
  }

  private computeMinBytes(definition: TypeDefinition): number {
    let size = 4;
    if (definition.kind === "typedef" || definition.kind === "struct") {
      const link = definition.kind === "struct" && definition.link ? 4 : 0;
      size = getMemberTypes(definition).reduce(
        (sum, type) => Math.min(sum + this.getMinBytes(type), 2 ** 32),
        link,
      );
    }
    this.minBytes.set(definition, size);
    return size;
  }

  private countFlatParts(type: Type): number {
    const struct = toStruct(type);
    return toScalar(type) ? 1 : ((struct && this.flatPartCounts.get(struct)) ?? Number.POSITIVE_INFINITY);
  }

  private measureDefinition(definition: TypeDefinition, isInCycle: boolean): void {
    const dependencies = getDependencies(definition);
    const height = 1 + dependencies.reduce((max, other) => Math.max(max, this.heights.get(other) ?? 0), 0);
    this.heights.set(definition, height);
    if (isInCycle || dependencies.includes(definition) || height > MAX_UNGUARDED_HEIGHT) {
      this.guarded.add(definition);
    }
    // Both methods are memoized, so calling them in dependency order limits their recursion depth.
    this.getMinBytes(toNamedType(definition));
    if (definition.kind === "struct") this.heapCosts.getStructBytes(definition);
    if (definition.kind === "struct" && !definition.link && definition.fields.length > 0) {
      const count = definition.fields.reduce((sum, field) => sum + this.countFlatParts(field.type), 1);
      this.flatPartCounts.set(definition, count);
    }
  }
}
