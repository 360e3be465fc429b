import {
  type Arm,
  resolveTypedefs,
  type Schema,
  type Type,
  type TypeDefinition,
  type Union,
} from "../../../../idl/schema.ts";

/** Returns a sample of the discriminant values that select the default arm. */
export function listUnlabelledTags({ discriminant, arms }: Union): number[] {
  const labelled = new Set(arms.flatMap(({ labels }) => labels.map(({ value }) => value)));
  return listTags(resolveTypedefs(discriminant.type)).filter((value) => !labelled.has(value));
}

function listTags(type: Type): number[] {
  if (type.kind === "named" && type.definition.kind === "enum")
    return type.definition.members.map(({ value }) => value);
  return Array.from({ length: type.kind === "bool" ? 2 : 128 }, (_, value) => value);
}

/** Returns the union's arms, except a default arm that no discriminant value selects. */
export function listReachableArms(union: Union): Arm[] {
  return union.arms.filter(({ labels }) => labels.length > 0 || listUnlabelledTags(union).length > 0);
}

/**
 * Maps each union to a non-recursive arm, which terminates a value whose other arms may contain the union
 * itself.
 */
export function findTerminatingArms(schema: Schema): Map<Union, Arm> {
  const terminatingArms = new Map<Union, Arm>();
  const finite = new Set<TypeDefinition>();
  const isFiniteType = (type: Type): boolean => {
    if (type.kind === "array" && type.fixed && type.size > 0) return isFiniteType(type.element);
    return type.kind !== "named" || finite.has(type.definition);
  };
  const resolveDefinition = (definition: TypeDefinition): boolean => {
    if (definition.kind === "typedef") return isFiniteType(definition.type);
    if (definition.kind === "struct") return definition.fields.every(({ type }) => isFiniteType(type));
    if (definition.kind !== "union") return true;
    const arm = listReachableArms(definition).find(({ field }) => !field || isFiniteType(field.type));
    if (arm) terminatingArms.set(definition, arm);
    return arm !== undefined;
  };
  for (let previousCount = -1; previousCount < finite.size;) {
    previousCount = finite.size;
    for (const definition of schema.types)
      if (!finite.has(definition) && resolveDefinition(definition)) finite.add(definition);
  }
  return terminatingArms;
}
