// The search for a finite value of a recursive type, shared by sample programs and sample arguments.
import { getCases } from "../emit/cases.ts";
import { toScalar } from "../emit/layout.ts";
import type { Field, TypeDefinition, Union } from "../schema.ts";

/**
 * Fills `results` by calling `computeResult` for each definition without a result, until an iteration adds
 * none. `computeResult` returns undefined while a member has no result, so no result depends on itself.
 */
export function computeFixedPoint<T>(
  definitions: readonly TypeDefinition[],
  results: Map<TypeDefinition, T>,
  computeResult: (definition: TypeDefinition, iteration: number) => T | undefined,
): void {
  for (let iteration = 1, previousCount = -1; previousCount < results.size; iteration++) {
    previousCount = results.size;
    for (const definition of definitions.filter((each) => !results.has(each))) {
      const result = computeResult(definition, iteration);
      if (result !== undefined) results.set(definition, result);
    }
  }
}

/** Returns each selectable arm of `union`, with one discriminant value that selects the arm. */
export function listTaggedArms(union: Union): { tag: number; field?: Field }[] {
  const { labelled, defaultArm } = getCases(union);
  const arms = labelled.map(({ labels, field }) => ({ tag: labels[0].value, field }));
  if (!defaultArm) return arms;
  const usedTags = new Set(labelled.flatMap(({ labels }) => labels.map(({ value }) => value)));
  const scalar = toScalar(union.discriminant.type);
  const enumValues = scalar?.kind === "enum" ? scalar.members.map(({ value }) => value) : [];
  let tag = enumValues.find((value) => !usedTags.has(value)) ?? 0;
  while (usedTags.has(tag)) tag++;
  return [...arms, { tag, field: defaultArm.field }];
}
