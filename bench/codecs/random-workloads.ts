import { existsSync } from "node:fs";
import { loadSchema } from "../../idl/index.ts";
import { isFromSource, resolveTypedefs, type Schema, type TypeDefinition } from "../../idl/schema.ts";
import { Random } from "../../interop-tests/faults/random.ts";
import { loadCorpusUnits } from "../../interop-tests/testing/corpus.ts";
import { DEBIAN_UNITS } from "../../interop-tests/testing/debian.ts";
import type { Job } from "./implementation.ts";
import { generateEncoding } from "./random-value.ts";
import { createArray } from "./workloads.ts";

const TYPE_COUNT = 24;
const MAX_TYPES_PER_UNIT = 3;
const VALUES_PER_TYPE = 32;

/** Returns the named argument and result types of the procedures, except scalars and their aliases. */
function listMessageTypes({ programs }: Schema): TypeDefinition[] {
  const definitions = programs
    .flatMap(({ versions }) => versions.flatMap(({ procedures }) => procedures))
    .flatMap(({ parameters, result }) => [...parameters.map(({ type }) => type), ...(result ? [result] : [])])
    .flatMap((type) => {
      const target = resolveTypedefs(type);
      const isComposite = target.kind === "named" ? target.definition.kind !== "enum" : "element" in target;
      return type.kind === "named" && isComposite ? type.definition : [];
    });
  return [...new Set(definitions)].filter(isFromSource);
}

/** Draws message types from the units of `XDR_CORPUS`, or without it from Debian's `.x` files. */
export function drawRandomJobs(seed: number): Job[] {
  const corpus = loadCorpusUnits().filter(({ oracle }) => oracle === "rpcgen");
  const units = corpus.length > 0 ? corpus : DEBIAN_UNITS.filter(({ files }) => files.every(existsSync));
  const random = new Random(String(seed));
  const jobs: Job[] = [];
  for (const source of random.shuffle(units)) {
    if (jobs.length === TYPE_COUNT) break;
    const schema = loadSchema(source.files, source);
    const unit = { ...source, files: [...schema.followed, ...source.files] };
    const typeCount = Math.min(MAX_TYPES_PER_UNIT, TYPE_COUNT - jobs.length);
    // A corpus may have several copies of one protocol, so each type name is drawn at most once.
    const candidates = listMessageTypes(schema).filter(({ name }) => jobs.every(({ type }) => type !== name));
    for (const definition of random.shuffle(candidates).slice(0, typeCount)) {
      const encodings = createArray(VALUES_PER_TYPE, () => generateEncoding(schema, definition, random));
      const type = definition.name;
      jobs.push({ name: `${source.name}:${type}`, group: "random", unit, schema, type, encodings });
    }
  }
  return jobs;
}
