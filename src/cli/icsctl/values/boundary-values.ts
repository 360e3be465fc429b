// Values at the limits of a type, in the generated code's representation.

import { type Arm, resolveTypedefs, type Schema, type Type, type Union } from "../../../../idl/schema.ts";
import type { Fields, Shape, Structure } from "./shapes.ts";
import { isVariableOpaque } from "./shapes.ts";
import { findTerminatingArms, listReachableArms, listUnlabelledTags } from "./union-arms.ts";

/** Each padding, and the neighbours of common buffer sizes. All fit libtirpc's UDP limit of 8,800 bytes. */
const BYTE_LENGTHS = [0, 1, 2, 3, 4, 5, 255, 256, 257, 1023, 1024, 1025, 4096];
const ARRAY_LENGTHS = [0, 1, 2, 3, 256];
/** A declared bound above these is not generated. */
const MAX_BYTE_LENGTH = 2 ** 20;
const MAX_ARRAY_LENGTH = 4096;
/** The number of times that a recursive type is nested in itself. */
const MAX_RECURSION = 2;
const MAX_DEPTH = 64;

type UnionStructure = Extract<Structure, { kind: "union" }>;

/** A `bytes` declaration maps a C string, which cannot contain NUL, to a typedef of a variable-length opaque. */
export function getMinimumByte(shape: Shape): number {
  return isVariableOpaque(shape) && shape.definitions.length > 0 ? 1 : 0;
}

function listLengths(common: readonly number[], min: number, max: number, limit: number): number[] {
  const lengths = [min, ...common, ...(max <= limit ? [max - 1, max] : [])];
  return [...new Set(lengths)].filter((length) => length >= min && length <= max);
}

function listIntegers(bits: number, isSigned: boolean): bigint[] {
  const max = 2n ** BigInt(isSigned ? bits - 1 : bits) - 1n;
  const min = isSigned ? -max - 1n : 0n;
  const powers = [7n, 8n, 15n, 16n, 31n, 32n, 53n, 63n].map((exponent) => 2n ** exponent);
  const neighbours = powers.flatMap((power) => [power - 1n, power, power + 1n, -power, -power - 1n]);
  return [...new Set([0n, 1n, -1n, max, min, max - 1n, min + 1n, ...neighbours])].filter(
    (value) => value >= min && value <= max,
  );
}

function listFloats(smallest: number, largest: number): number[] {
  return [0, -0, 1, -1, 0.5, smallest, largest, -largest, Infinity, -Infinity, Number.NaN];
}

/** The first value is the minimal one. */
function* generateScalars(type: Type, minimumByte: number): Generator<unknown> {
  switch (type.kind) {
    case "int":
      // Only 0 to 127 mean the same in a plain `char` on every platform.
      return yield* listIntegers(type.signed === "either" ? 7 : type.bits, type.signed === true).map(Number);
    case "hyper":
      return yield* listIntegers(64, type.signed);
    case "bool":
      return yield* [false, true];
    case "float":
      return yield* listFloats(2 ** -149, (2 - 2 ** -23) * 2 ** 127);
    case "double":
      return yield* listFloats(Number.MIN_VALUE, Number.MAX_VALUE);
    case "quadruple":
      return yield* generateScalars({ kind: "opaque", fixed: true, size: 16 }, 0);
    case "opaque": {
      const minLength = type.fixed ? type.size : 0;
      yield new Uint8Array(minLength);
      for (const length of listLengths(BYTE_LENGTHS, minLength, type.size, MAX_BYTE_LENGTH))
        yield new Uint8Array(length).map((_, index) => 255 - (index % (256 - minimumByte)));
      return;
    }
    case "string":
      for (const length of listLengths(BYTE_LENGTHS, 0, type.size, MAX_BYTE_LENGTH))
        yield "".padEnd(length, "abcdefghijklmnopqrstuvwxyz");
      // U+DCFF represents the byte 0xff, which is invalid in UTF-8.
      return yield* [" ", "é", "😀", "\udcff"].filter((text) => Buffer.byteLength(text) <= type.size);
    case "named":
      if (type.definition.kind === "enum") return yield* type.definition.members.map(({ value }) => value);
      throw new Error(
        `cannot generate values of extern type '${type.definition.name}', which has no XDR definition`,
      );
  }
}

/** Yields the next item of each source in turn, so that a limit on the count omits no source. */
function* generateRounds<Item>(sources: Iterator<Item>[]): Generator<Item[]> {
  for (;;) {
    const round = sources.map((source) => source.next()).filter(({ done }) => !done);
    if (round.length === 0) return;
    yield round.map(({ value }) => value);
  }
}

export class BoundaryValues {
  private readonly terminatingArms: ReadonlyMap<Union, Arm>;

  constructor(schema: Schema) {
    this.terminatingArms = findTerminatingArms(schema);
  }

  createMinimalValue(shape: Shape): unknown {
    const { structure } = shape;
    switch (structure.kind) {
      case "scalar":
        return generateScalars(structure.type, 0).next().value;
      case "optional":
        return null;
      case "array":
        return structure.minLength === 0
          ? []
          : Array(structure.minLength).fill(this.createMinimalValue(structure.element));
      case "struct":
        return Object.fromEntries(
          structure.members.map(({ name, shape }) => [name, this.createMinimalValue(shape)]),
        );
      case "union":
        return this.generateArmValues(structure, this.terminatingArms.get(structure.union) as Arm).next()
          .value;
    }
  }

  /** Varies one part at a time while the others are minimal, and also all members of a struct together. */
  *generateValues(shape: Shape, ancestors: readonly Shape[] = []): Generator<unknown> {
    const { structure } = shape;
    if (structure.kind === "scalar") return yield* generateScalars(structure.type, getMinimumByte(shape));
    const minimal = this.createMinimalValue(shape);
    yield minimal;
    if (ancestors.length >= MAX_DEPTH || ancestors.filter((each) => each === shape).length >= MAX_RECURSION)
      return;
    const path = [...ancestors, shape];
    if (structure.kind === "optional") {
      yield* this.generateValues(structure.element, path);
    } else if (structure.kind === "array") {
      const { element, minLength, maxLength } = structure;
      if (maxLength === 0) return;
      for (const length of listLengths(ARRAY_LENGTHS, minLength, maxLength, MAX_ARRAY_LENGTH).filter(Boolean))
        yield Array(length).fill(this.createMinimalValue(element));
      const prefix = (minimal as unknown[]).slice(1);
      for (const value of this.generateValues(element, path).drop(1)) yield [...prefix, value];
    } else if (structure.kind === "struct") {
      const sources = structure.members.map(({ name, shape }) =>
        this.generateValues(shape, path)
          .drop(1)
          .map((value) => ({ [name]: value })),
      );
      for (const round of generateRounds(sources)) {
        for (const member of round) yield { ...(minimal as Fields), ...member };
        if (round.length > 1) yield Object.assign({}, minimal, ...round);
      }
    } else {
      const sources = listReachableArms(structure.union).map((arm) =>
        this.generateArmValues(structure, arm, path),
      );
      for (const round of generateRounds(sources)) yield* round;
    }
  }

  private *generateArmValues(
    { union, tag, arms }: UnionStructure,
    arm: Arm,
    path?: Shape[],
  ): Generator<unknown> {
    const { member } = arms[union.arms.indexOf(arm)];
    const labels = arm.labels.length > 0 ? arm.labels.map(({ value }) => value) : listUnlabelledTags(union);
    const tags = resolveTypedefs(union.discriminant.type).kind === "bool" ? labels.map(Boolean) : labels;
    const minimalMember = member && { [member.name]: this.createMinimalValue(member.shape) };
    for (const value of tags) yield { [tag.name]: value, ...minimalMember };
    if (!member) return;
    for (const value of this.generateValues(member.shape, path).drop(1))
      yield { [tag.name]: tags[0], [member.name]: value };
  }
}
