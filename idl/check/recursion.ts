import type { Diagnostics } from "../diagnostics.ts";
import { MAX_TYPE_DEPTH } from "../limits.ts";
import { type Arm, resolveTypedefs, type Type, type TypeDefinition, type Union } from "../schema.ts";
import { INVALID, type TypeSymbol } from "./types.ts";

type Symbols = ReadonlyMap<TypeDefinition, TypeSymbol>;

/**
 * Reports types that have no finite value or exceed `MAX_TYPE_DEPTH`. Such typedefs are set to `INVALID`, so
 * that typedef resolution terminates in later checks.
 */
export function checkContainment(symbols: Symbols, diagnostics: Diagnostics): void {
  const dependencies = new Map(
    [...symbols.keys()].map((definition) => [definition, getRequiredDefinitions(definition, symbols)]),
  );
  const dependents = new Map<TypeDefinition, TypeDefinition[]>();
  const unresolvedCounts = new Map<TypeDefinition, number>();
  const depths = new Map<TypeDefinition, number>();
  for (const [definition, required] of dependencies) {
    for (const part of required) dependents.getOrInsert(part, []).push(definition);
    if (required.length === 0) depths.set(definition, 1);
    // A union is finite if at least one arm is finite.
    else unresolvedCounts.set(definition, definition.kind === "union" ? 1 : required.length);
  }
  // A Map iterator also visits entries added during iteration, so this loop is a breadth-first search.
  for (const [definition, depth] of depths) {
    for (const dependent of dependents.get(definition) ?? []) {
      const remainingCount = (unresolvedCounts.get(dependent) ?? 0) - 1;
      unresolvedCounts.set(dependent, remainingCount);
      if (remainingCount === 0) depths.set(dependent, depth + 1);
    }
  }

  const visited = new Set<TypeDefinition>();
  for (const { definition, at } of symbols.values()) {
    const depth = depths.get(definition) ?? Infinity;
    if (depth <= MAX_TYPE_DEPTH) continue;
    if (definition.kind === "typedef") definition.type = INVALID;
    if (depth === MAX_TYPE_DEPTH + 1) {
      diagnostics.report(at, `type '${definition.name}' nests deeper than ${MAX_TYPE_DEPTH} levels`);
    }
    const path: TypeDefinition[] = [];
    let next: TypeDefinition | undefined = definition;
    for (; next && !visited.has(next); next = dependencies.get(next)?.find((part) => !depths.has(part))) {
      visited.add(next);
      path.push(next);
    }
    if (!next || !path.includes(next)) continue;
    const cycle = [...path.slice(path.indexOf(next)), next].map(({ name }) => name).join(" -> ");
    const hint = "make one reference in the cycle optional (*) or a variable-length array (<>)";
    diagnostics.report(symbols.get(next)?.at, `type '${next.name}' contains itself: ${cycle}`, hint);
  }
}

/** Returns the definitions that a value of `definition` contains. A union requires only one of them. */
function getRequiredDefinitions(definition: TypeDefinition, symbols: Symbols): TypeDefinition[] {
  const getContainedDefinitions = (type: Type | undefined): TypeDefinition[] => {
    const inner = type?.kind === "array" && type.fixed && type.size > 0 ? type.element : type;
    return inner?.kind === "named" && symbols.has(inner.definition) ? [inner.definition] : [];
  };
  if (definition.kind === "typedef") return getContainedDefinitions(definition.type);
  if (definition.kind === "struct")
    return definition.fields.flatMap(({ type }) => getContainedDefinitions(type));
  if (definition.kind !== "union") return [];
  const arms = getSelectableArms(definition).map(({ field }) => getContainedDefinitions(field?.type));
  return arms.some((arm) => arm.length === 0) ? [] : arms.flat();
}

/**
 * Returns the arms, excluding a default arm that no tag value selects. Before labels are resolved, returns
 * all arms.
 */
function getSelectableArms({ discriminant, arms }: Union): readonly Arm[] {
  const used = new Set(arms.flatMap(({ labels }) => labels.map(({ value }) => value)));
  if (used.size === 0) return arms;
  const tag = resolveTypedefs(discriminant.type);
  const closedEnum =
    tag.kind === "named" && tag.definition.kind === "enum" && !tag.definition.open && tag.definition;
  const isCovered = closedEnum
    ? closedEnum.members.every(({ value }) => used.has(value))
    : tag.kind === "bool" && used.size === 2;
  return isCovered ? arms.filter(({ labels }) => labels.length > 0) : arms;
}

/** Detects linked-list structs, and moves the last field of each from `fields` to `link`. */
export function detectLinkedLists(symbols: Symbols): void {
  const baseDefinitions = new Map<TypeDefinition, TypeDefinition | undefined>();

  /** Returns the definition that `type` references after typedefs, arrays and optionals are removed. */
  function getBaseDefinition(type: Type): TypeDefinition | undefined {
    const typedefs: TypeDefinition[] = [];
    let base = getReferencedDefinition(type);
    while (base?.kind === "typedef" && !baseDefinitions.has(base)) {
      baseDefinitions.set(base, undefined);
      typedefs.push(base);
      base = getReferencedDefinition(base.type);
    }
    if (base?.kind === "typedef") base = baseDefinitions.get(base);
    for (const typedef of typedefs) baseDefinitions.set(typedef, base);
    return base;
  }

  for (const { definition } of symbols.values()) {
    if (definition.kind !== "struct") continue;
    const link = definition.fields.at(-1);
    const pointer = link && resolveTypedefs(link.type);
    const target = pointer?.kind === "optional" ? resolveTypedefs(pointer.element) : undefined;
    if (target?.kind !== "named" || target.definition !== definition) continue;
    const fields = definition.fields.slice(0, -1);
    if (fields.every(({ type }) => getBaseDefinition(type) !== definition))
      Object.assign(definition, { fields, link });
  }
}

function getReferencedDefinition(type: Type): TypeDefinition | undefined {
  const inner = "element" in type ? type.element : type;
  return inner.kind === "named" ? inner.definition : undefined;
}
