import type { Schema, TypeDefinition } from "../schema.ts";
import { Comparison, indexTypeNames, type TypeNames } from "./comparison.ts";
import type { Finding } from "./finding.ts";
import { comparePrograms } from "./programs.ts";

interface Changes {
  /** The breaking changes, sorted by source location. */
  readonly findings: readonly Finding[];
  /** Old types that no compared type or procedure references, and that match no added type. */
  readonly unmatched: readonly TypeDefinition[];
}

/**
 * Finds the changes that make a peer with schema `updated` reject or misread data from a peer with schema
 * `old`.
 */
export function findBreakingChanges(old: Schema, updated: Schema): Changes {
  const names = indexTypeNames(old, updated);
  const comparison = new Comparison(names);
  comparePrograms(old.programs, updated.programs, comparison);

  const isUnvisited = (type: TypeDefinition): boolean => !comparison.visitedDefinitions.has(type);
  for (const type of old.types.filter(isUnvisited)) {
    const counterpart = names.updated.get(type.name);
    if (counterpart) compareTypes(type, counterpart, comparison);
  }
  const addedTypes = updated.types.filter(({ name }) => !names.old.has(name));
  // Iterates in reverse, because a type is usually declared after the types that it references.
  for (const type of old.types.toReversed()) {
    const renamedType = isUnvisited(type) ? findRenamedType(type, addedTypes, names) : undefined;
    if (renamedType) compareTypes(type, renamedType, comparison);
  }
  const findings = comparison.findings.sort(
    ({ location: a }, { location: b }) =>
      a.file.localeCompare(b.file, "en") || a.line - b.line || a.column - b.column,
  );
  return { findings, unmatched: old.types.filter(isUnvisited) };
}

function compareTypes(old: TypeDefinition, updated: TypeDefinition, comparison: Comparison): Comparison {
  const site = { location: updated.location, label: updated.name };
  const createSlots = (definition: TypeDefinition) => [
    { type: { kind: "named", definition } as const, site },
  ];
  comparison.compare(createSlots(old), createSlots(updated), site);
  comparison.visitedDefinitions.add(old);
  return comparison;
}

function getMemberNames(type: TypeDefinition): string[] {
  if (type.kind === "enum") return type.members.map(({ name }) => name);
  if (type.kind === "struct") return type.fields.map(({ name }) => name);
  if (type.kind !== "union") return [];
  return [type.discriminant.name, ...type.arms.flatMap(({ field }) => field?.name ?? [])];
}

/**
 * Returns an added type with the wire format of `old`, or else one that has over half of its member names.
 */
function findRenamedType(
  old: TypeDefinition,
  addedTypes: readonly TypeDefinition[],
  names: TypeNames,
): TypeDefinition | undefined {
  const members = new Set(getMemberNames(old));
  const candidates = addedTypes
    .filter(({ kind }) => kind === old.kind)
    .map((type) => ({ type, shared: getMemberNames(type).filter((name) => members.has(name)).length }))
    .sort((a, b) => b.shared - a.shared);
  const same = candidates.find(
    ({ type }) => compareTypes(old, type, new Comparison(names)).findings.length === 0,
  );
  return (same ?? candidates.find(({ shared }) => shared > members.size / 2))?.type;
}
