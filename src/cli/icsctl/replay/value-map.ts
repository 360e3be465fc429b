// `--map`: the live counterpart of each recorded value of a type whose values the server chooses.

import type { TypeDefinition } from "../../../../idl/schema.ts";
import { type Fields, listMembers, type Member, type Shape, type Shapes } from "../values/shapes.ts";
import { type Difference, formatJson } from "./difference.ts";

const MAX_VALUE_COUNT = 4_000_000;
const MAX_TOTAL_CHARS = 512 * 1024 * 1024;

/** The keys and values of the maps are JSON texts. */
interface TypeMapping {
  readonly name: string;
  readonly liveByRecorded: Map<string, string>;
  /** Omits the pairs from ignored values, which later replies need not agree with. */
  readonly recordedByLive: Map<string, string>;
}

/** Returns the field of a struct that has only one. Such a struct has the same encoding as its field. */
export function findOnlyField({ structure }: Shape): Member | undefined {
  return structure.kind === "struct" && structure.members.length === 1 ? structure.members[0] : undefined;
}

/** Removes enclosing single-field structs, so that the types of a group have equal keys. */
export function unwrapValue(shape: Shape, json: unknown): unknown {
  const field = findOnlyField(shape);
  return field ? unwrapValue(field.shape, (json as Fields)[field.name]) : json;
}

/** Returns a key that is equal for types with interchangeable values, or undefined for a composite type. */
export function getRepresentation(shape: Shape): string | undefined {
  const field = findOnlyField(shape);
  if (field) return getRepresentation(field.shape);
  if (shape.structure.kind !== "scalar") return undefined;
  const { type } = shape.structure;
  if (type.kind === "named") return `named ${type.definition.name}`;
  return type.kind === "opaque" && type.fixed ? `opaque[${type.size}]` : type.kind;
}

function wrapValue(shape: Shape, json: unknown): unknown {
  const field = findOnlyField(shape);
  return field ? { [field.name]: wrapValue(field.shape, json) } : json;
}

export class ValueMap {
  private readonly mappings: ReadonlyMap<TypeDefinition, TypeMapping>;
  private readonly mappingsByRepresentation = new Map<string, Set<TypeMapping>>();
  private valueCount = 0;
  private charCount = 0;

  /** The types of one group share a mapping. */
  constructor(groups: readonly (readonly TypeDefinition[])[], shapes: Shapes) {
    this.mappings = new Map(
      groups.flatMap((types) => {
        const name = types.map((type) => type.name).join();
        const mapping: TypeMapping = { name, liveByRecorded: new Map(), recordedByLive: new Map() };
        return types.map((type) => [type, mapping] as const);
      }),
    );
    for (const [definition, mapping] of this.mappings) {
      const representation = getRepresentation(shapes.getShape({ kind: "named", definition }));
      if (representation) this.mappingsByRepresentation.getOrInsert(representation, new Set()).add(mapping);
    }
  }

  get hasTypes(): boolean {
    return this.mappings.size > 0;
  }

  findMapping({ definitions }: Shape): TypeMapping | undefined {
    const type = definitions.find((each) => this.mappings.has(each));
    return type && this.mappings.get(type);
  }

  /** Stores a pair of JSON values, and describes the inconsistency if it contradicts an earlier pair. */
  learnPair(
    mapping: TypeMapping,
    recordedJson: unknown,
    liveJson: unknown,
    isIgnored: boolean,
  ): Omit<Difference, "path"> | undefined {
    const { name, liveByRecorded, recordedByLive } = mapping;
    const [recorded, live] = [JSON.stringify(recordedJson), JSON.stringify(liveJson)];
    const previousLive = liveByRecorded.get(recorded);
    const previousRecorded = recordedByLive.get(live);
    const isConfirmed = previousLive !== undefined && recordedByLive.get(previousLive) === recorded;
    // An ignored list may be in another order, so its pairs never replace a compared one.
    if (previousRecorded === recorded || (isIgnored && isConfirmed)) return undefined;
    if (previousLive !== live) this.checkLimits(previousLive, recorded, live);
    liveByRecorded.set(recorded, live);
    if (isIgnored) return undefined;
    if (isConfirmed) recordedByLive.delete(previousLive);
    recordedByLive.set(live, recorded);
    const actual = formatJson(liveJson);
    if (isConfirmed) {
      const note = `inconsistent ${name}: an earlier reply mapped the recorded ${formatJson(recordedJson)} to the expected value`;
      return { expected: formatJson(JSON.parse(previousLive)), actual, note };
    }
    if (previousRecorded === undefined) return undefined;
    const note = `inconsistent ${name}: an earlier reply mapped the recorded ${formatJson(JSON.parse(previousRecorded))} to the actual value`;
    return { expected: `a distinct value for the recorded ${formatJson(recordedJson)}`, actual, note };
  }

  /** Returns a copy of `json` in which each recorded value that has a known counterpart is replaced by it. */
  substituteValues(shape: Shape, json: unknown): unknown {
    const live = this.findLiveValue(shape, json);
    if (live !== undefined) return wrapValue(shape, JSON.parse(live));
    const { structure } = shape;
    if (structure.kind === "scalar" || json === null) return json;
    if (structure.kind === "optional") return this.substituteValues(structure.element, json);
    if (structure.kind === "array")
      return (json as unknown[]).map((element) => this.substituteValues(structure.element, element));
    const fields = json as Fields;
    return Object.fromEntries(
      listMembers(structure, fields).map(({ name, shape }) => [
        name,
        this.substituteValues(shape, fields[name]),
      ]),
    );
  }

  /** The type's own pair has priority: unrelated types, such as two counters, may have equal recorded values. */
  private findLiveValue(shape: Shape, json: unknown): string | undefined {
    const mapping = this.findMapping(shape);
    if (!mapping) return undefined;
    const recorded = JSON.stringify(unwrapValue(shape, json));
    const compatibleMappings = this.mappingsByRepresentation.get(getRepresentation(shape) ?? "") ?? [];
    return [mapping, ...compatibleMappings]
      .find(({ liveByRecorded }) => liveByRecorded.has(recorded))
      ?.liveByRecorded.get(recorded);
  }

  private checkLimits(previousLive: string | undefined, recorded: string, live: string): void {
    if (previousLive === undefined) this.valueCount++;
    this.charCount += live.length + (previousLive === undefined ? recorded.length : -previousLive.length);
    if (this.valueCount > MAX_VALUE_COUNT || this.charCount > MAX_TOTAL_CHARS) {
      throw new Error(
        `--map exceeds the limit of ${MAX_VALUE_COUNT} values or ${MAX_TOTAL_CHARS} characters: split the recording`,
      );
    }
  }
}
