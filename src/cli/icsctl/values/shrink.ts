// Smaller variants of a value. fast-check shrinks only the values that it generated, which excludes boundary values.

import { type BoundaryValues, getMinimumByte } from "./boundary-values.ts";
import { type Fields, isVariableOpaque, listMembers, type Shape } from "./shapes.ts";

/** Yields 0, and then values that approach `value` by halving the distance. */
function* shrinkInteger(value: bigint): Generator<bigint> {
  for (let distance = value; distance !== 0n; distance /= 2n) yield value - distance;
  if (value < 0n) yield -value;
}

function* shrinkNumber(value: number): Generator<number> {
  if (Object.is(value, 0)) return;
  yield 0;
  if (Number.isInteger(value)) yield* shrinkInteger(BigInt(value)).map(Number);
  else if (Number.isFinite(value)) yield Math.trunc(value);
}

function* shrinkSequence<Item>(
  items: readonly Item[],
  minLength: number,
  shrinkItem: (item: Item) => Iterable<Item>,
): Generator<Item[]> {
  for (const extraLength of shrinkInteger(BigInt(items.length - minLength)))
    yield items.slice(0, minLength + Number(extraLength));
  // Uniform items make most of the removals below equal, so that few of them need a call.
  for (const item of items.length > 1 ? Iterator.from(shrinkItem(items[0])).take(1) : [])
    yield items.map(() => item);
  const isUniform = items.every((item) => item === items[0]);
  for (let count = isUniform ? 0 : (items.length - minLength + 1) >> 1; count > 0; count >>= 1)
    for (let start = 0; start + count < items.length; start += count) yield items.toSpliced(start, count);
  for (const [index, item] of items.entries())
    for (const smaller of shrinkItem(item)) yield items.with(index, smaller);
}

function* shrinkScalar(shape: Shape, value: unknown): Generator<unknown> {
  if (typeof value === "bigint") yield* shrinkInteger(value);
  else if (typeof value === "number") yield* shrinkNumber(value);
  else if (value === true) yield false;
  else if (typeof value === "string") {
    const variants = shrinkSequence([...value], 0, (character) => (character === "a" ? [] : ["a"]));
    yield* variants.map((characters) => characters.join(""));
  } else if (value instanceof Uint8Array) {
    const minimum = getMinimumByte(shape);
    const shrinkByte = (byte: number): Iterable<number> =>
      shrinkNumber(byte - minimum).map((each) => each + minimum);
    yield* shrinkSequence([...value], isVariableOpaque(shape) ? 0 : value.length, shrinkByte).map(
      (bytes) => new Uint8Array(bytes),
    );
  }
}

/** Yields variants of `value`, roughly from the smallest. Some may be invalid, such as an undeclared enum value. */
export function* shrinkValue(shape: Shape, value: unknown, boundaries: BoundaryValues): Generator<unknown> {
  const { structure } = shape;
  if (structure.kind === "scalar") return yield* shrinkScalar(shape, value);
  if (value === null) return;
  yield boundaries.createMinimalValue(shape);
  if (structure.kind === "optional") return yield* shrinkValue(structure.element, value, boundaries);
  if (structure.kind === "array") {
    const shrinkElement = (element: unknown): Iterable<unknown> =>
      shrinkValue(structure.element, element, boundaries);
    return yield* shrinkSequence(value as unknown[], structure.minLength, shrinkElement);
  }
  const fields = value as Fields;
  for (const member of listMembers(structure, fields))
    for (const smaller of shrinkValue(member.shape, fields[member.name], boundaries))
      yield { ...fields, [member.name]: smaller };
}
