// Builds sample arguments in encoded form, so that the generated decoder determines their JavaScript shape.
import { findReachableDefinitions, getFields } from "../print.ts";
import { resolveTypedefs, type Type, type TypeDefinition } from "../schema.ts";
import { computeFixedPoint, listTaggedArms } from "./finite-values.ts";

/** The maximum number of values and four-byte words in one sample. */
const MAX_PARTS = 1_000_000;
/** An expanded sample that exceeds these limits is replaced by the minimal sample. */
const MAX_EXPANDED_PARTS = 2000;
const MAX_EXPANDED_DEPTH = 100;

const WORD_COUNTS = { int: 1, bool: 1, float: 1, string: 1, hyper: 2, double: 2, quadruple: 4 };

class SampleTooLargeError extends Error {}

/** Returns a function that gives a type's minimum nesting depth. A union's shallowest arm is never recursive. */
function createDepthGetter(definitions: readonly TypeDefinition[]): (type: Type | undefined) => number {
  const depths = new Map<TypeDefinition, number>();
  const getMinDepth = (type: Type | undefined): number => {
    const inner = type?.kind === "array" && type.fixed && type.size > 0 ? type.element : type;
    return inner?.kind === "named" ? (depths.get(inner.definition) ?? Infinity) : 0;
  };
  computeFixedPoint(definitions, depths, (definition, depth) => {
    const isWithinDepthLimit = (type: Type | undefined): boolean => getMinDepth(type) < depth;
    const isResolved =
      definition.kind === "union"
        ? definition.arms.some(({ field }) => isWithinDepthLimit(field?.type))
        : getFields(definition).every(({ type }) => isWithinDepthLimit(type));
    return isResolved ? depth : undefined;
  });
  return getMinDepth;
}

function createSampleWords(types: readonly Type[], isExpanded: boolean): number[] {
  const getMinDepth = createDepthGetter(findReachableDefinitions(types));
  const words: number[] = [];
  const path: TypeDefinition[] = [];
  let remainingPartCount = isExpanded ? MAX_EXPANDED_PARTS : MAX_PARTS;

  const countParts = (partCount: number): void => {
    remainingPartCount -= partCount;
    if (remainingPartCount < 0 || (isExpanded && path.length > MAX_EXPANDED_DEPTH))
      throw new SampleTooLargeError();
  };
  const writeZeros = (count: number): void => {
    countParts(count);
    for (let i = 0; i < count; i++) words.push(0);
  };
  const isOnPath = (type: Type): boolean =>
    [type, resolveTypedefs(type)].some((each) => each.kind === "named" && path.includes(each.definition));

  function writeValue(type: Type, shouldExpand: boolean): void {
    countParts(1);
    if (type.kind === "named") {
      const shouldExpandMembers = shouldExpand && !path.includes(type.definition);
      path.push(type.definition);
      writeDefinition(type.definition, shouldExpandMembers);
      path.pop();
    } else if (type.kind === "opaque") writeZeros(type.fixed ? Math.ceil(type.size / 4) : 1);
    else if (type.kind === "array" && type.fixed)
      for (let i = 0; i < type.size; i++) writeValue(type.element, shouldExpand);
    else if ("element" in type) {
      const isPresent =
        shouldExpand && !isOnPath(type.element) && (type.kind === "optional" || type.size > 0);
      words.push(Number(isPresent));
      if (isPresent) writeValue(type.element, shouldExpand);
    } else writeZeros(WORD_COUNTS[type.kind]);
  }

  function writeDefinition(definition: TypeDefinition, shouldExpand: boolean): void {
    if (definition.kind === "extern")
      throw new Error(`'${definition.name}' has no template: an extern type has no known encoding`);
    if (definition.kind === "enum") words.push(definition.members[0].value);
    else if (definition.kind === "union") {
      const { tag, field } = listTaggedArms(definition).reduce((best, next) =>
        !shouldExpand && getMinDepth(next.field?.type) < getMinDepth(best.field?.type) ? next : best,
      );
      words.push(tag);
      if (field) writeValue(field.type, shouldExpand);
    } else for (const { type } of getFields(definition)) writeValue(type, shouldExpand);
  }

  for (const type of types) writeValue(type, isExpanded);
  return words;
}

/**
 * Encodes one value of each of `types`: zeros, the first enumerator or arm, and one element in each
 * non-recursive array and optional. Throws for an `extern` type, and above `MAX_PARTS`.
 */
export function encodeSampleArguments(types: readonly Type[]): Buffer {
  for (const isExpanded of [true, false]) {
    try {
      const words = createSampleWords(types, isExpanded);
      const bytes = Buffer.alloc(words.length * 4);
      for (const [i, word] of words.entries()) bytes.writeInt32BE(word | 0, i * 4);
      return bytes;
    } catch (error) {
      if (!(error instanceof SampleTooLargeError)) throw error;
    }
  }
  throw new Error(
    `cannot generate an argument template: the minimal arguments exceed ${MAX_PARTS} values and 4-byte words`,
  );
}
