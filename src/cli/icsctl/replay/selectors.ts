// Resolves the values of `--ignore` and `--map` against a schema.

import type { Procedure, Schema, TypeDefinition } from "../../../../idl/schema.ts";
import { formatNames } from "../../../../xdr/json/converter.ts";
import { suggestName } from "../../../../xdr/suggest.ts";
import { UsageError } from "../../common/run-program.ts";
import { findProceduresByName, listProcedures } from "../schema/service-catalog.ts";
import { findReachableShapes, listMembers, type Shape, type Shapes } from "../values/shapes.ts";
import { getRepresentation } from "./value-map.ts";

export const ANY_INDEX = "*";

/** A field name, an array index or `ANY_INDEX`. */
export type Step = string | number;

/** The ignored paths, by the type or the procedure's result at which they start. */
export type IgnoredPaths = ReadonlyMap<TypeDefinition | Procedure, readonly (readonly Step[])[]>;

interface PathRoot {
  readonly owner: TypeDefinition | Procedure;
  readonly shape: Shape;
  readonly steps: readonly Step[];
}

function parseSteps(text: string): Step[] {
  if (!/^[\w$]+(?:\.[\w$]+|\[(?:\*|\d*)\])*$/.test(text)) {
    throw new UsageError(
      `invalid --ignore '${text}': expected a type name, or a path such as result.entries[*].time`,
    );
  }
  return Array.from(text.matchAll(/\[(\*|\d*)\]|[\w$]+/g), ([name, index]) => {
    if (index === undefined) return name;
    return /\d/.test(index) ? Number(index) : ANY_INDEX;
  });
}

function isIndex(step: Step): boolean {
  return typeof step === "number" || step === ANY_INDEX;
}

function unwrapOptional(shape: Shape): Shape {
  return shape.structure.kind === "optional" ? shape.structure.element : shape;
}

/** Returns undefined if one of `roots` has the path `steps`, and otherwise a description of the invalid step. */
function findInvalidStep(roots: readonly Shape[], steps: readonly Step[]): string | undefined {
  let shapes = roots;
  for (const step of steps) {
    const structures = shapes.map((shape) => unwrapOptional(shape).structure);
    const elements = structures.flatMap((each) => (each.kind === "array" ? [each.element] : []));
    const members = structures.flatMap((each) => listMembers(each));
    shapes = isIndex(step) ? elements : members.filter(({ name }) => name === step).map(({ shape }) => shape);
    if (shapes.length > 0) continue;
    if (isIndex(step)) return `[${step}] follows a value that is not an array`;
    const names = [...new Set(members.map(({ name }) => name))];
    const hint =
      suggestName(String(step), names) ??
      (elements.length > 0 ? `did you mean '[*].${step}'?` : `expected ${formatNames(names) || "no field"}`);
    return `unknown field '${step}': ${hint}`;
  }
  return undefined;
}

function listResultRoots(
  procedures: readonly Procedure[],
  steps: readonly Step[],
  shapes: Shapes,
): PathRoot[] {
  return procedures.flatMap((owner) =>
    owner.result ? [{ owner, shape: shapes.getShape(owner.result), steps }] : [],
  );
}

function findRoots(steps: readonly Step[], schema: Schema, shapes: Shapes): PathRoot[] {
  const catalog = { schemas: [schema] };
  const roots: PathRoot[] = [];
  const owner = schema.types.find(({ name }) => name === steps[0]);
  if (owner) {
    const shape = shapes.getShape({ kind: "named", definition: owner });
    roots.push({ owner, shape, steps: steps.slice(1) });
    // The name of a linked list's struct also denotes each element.
    if (owner.kind === "struct" && shape.structure.kind === "array")
      roots.push({ owner, shape: shape.structure.element, steps: steps.slice(1) });
  }
  if (steps[0] === "result") {
    const procedures = listProcedures(catalog).map(({ procedure }) => procedure);
    roots.push(...listResultRoots(procedures, steps.slice(1), shapes));
  }
  for (const stepCount of [1, 2, 3]) {
    const matches = findProceduresByName(catalog, steps.slice(0, stepCount).join("."));
    const procedures = matches.map(({ procedure }) => procedure);
    const pathStart = steps[stepCount] === "result" ? stepCount + 1 : stepCount;
    roots.push(...listResultRoots(procedures, steps.slice(pathStart), shapes));
  }
  return roots;
}

function suggestRoot([first, second]: readonly Step[], schema: Schema, shapes: Shapes): string {
  const owner = schema.types.find((definition) => {
    const { structure } = shapes.getShape({ kind: "named", definition });
    const members = listMembers(structure.kind === "array" ? structure.element.structure : structure);
    return definition.kind !== "typedef" && members.some(({ name }) => name === first);
  });
  if (owner) return `did you mean '${owner.name}.${first}'?`;
  const procedures = listProcedures({ schemas: [schema] }).filter(({ procedure }) => procedure.result);
  const names = [...schema.types, ...procedures.map(({ procedure }) => procedure)].map(({ name }) => name);
  return (
    suggestName(String(first), ["result", ...names]) ??
    suggestName(
      `${first}.${second}`,
      procedures.map(({ qualifiedName }) => qualifiedName),
    ) ??
    "expected a path that starts with a type, a procedure that has a result, or 'result'"
  );
}

export function resolveIgnoredPaths(texts: readonly string[], schema: Schema, shapes: Shapes): IgnoredPaths {
  const paths = new Map<TypeDefinition | Procedure, (readonly Step[])[]>();
  for (const text of texts) {
    const steps = parseSteps(text);
    const roots = findRoots(steps, schema, shapes);
    if (roots.length === 0)
      throw new UsageError(
        `unknown type or path '${text}' in --ignore: ${suggestRoot(steps, schema, shapes)}`,
      );
    const validRoots = roots.filter((root) => !findInvalidStep([root.shape], root.steps));
    if (validRoots.length === 0) {
      const rootShapes = roots.map(({ shape }) => shape);
      throw new UsageError(
        `invalid path '${text}' in --ignore: ${findInvalidStep(rootShapes, roots[0].steps)}`,
      );
    }
    for (const root of validRoots) paths.getOrInsert(root.owner, []).push(root.steps);
  }
  return paths;
}

function findMappedType(name: string, schema: Schema): TypeDefinition {
  const definition = schema.types.find((each) => each.name === name);
  if (definition) return definition;
  const typeNames = schema.types.map((each) => each.name);
  const hint = suggestName(name, typeNames) ?? "run 'icsctl describe' to list the definitions";
  throw new UsageError(`unknown type '${name}' in --map: ${hint}`);
}

/** Returns a group of types for each of `texts`, which is a comma-separated list of type names. */
export function resolveMappedTypes(
  texts: readonly string[],
  schema: Schema,
  shapes: Shapes,
): TypeDefinition[][] {
  const procedures = listProcedures({ schemas: [schema] }).map(({ procedure }) => procedure);
  const resultShapes = listResultRoots(procedures, [], shapes).map(({ shape }) => shape);
  const resultTypes = new Set([...findReachableShapes(resultShapes)].flatMap((shape) => shape.definitions));
  const getTypeRepresentation = (definition: TypeDefinition): string | undefined =>
    getRepresentation(shapes.getShape({ kind: "named", definition }));
  const groups = texts.map((text) => text.split(",").map((name) => findMappedType(name, schema)));
  const learnedRepresentations = new Set(
    groups.flat().flatMap((type) => (resultTypes.has(type) && getTypeRepresentation(type)) || []),
  );
  for (const [index, types] of groups.entries()) {
    const representations = new Set(types.map(getTypeRepresentation));
    if (types.length > 1 && (representations.size > 1 || representations.has(undefined)))
      throw new UsageError(
        `the types '${texts[index]}' in --map must be one scalar type, or single-field structs of it`,
      );
    if (
      !types.some((type) => resultTypes.has(type)) &&
      representations.isDisjointFrom(learnedRepresentations)
    )
      throw new UsageError(
        `type '${texts[index]}' in --map is not part of any procedure's result: also map the type that returns its values`,
      );
  }
  return groups;
}
