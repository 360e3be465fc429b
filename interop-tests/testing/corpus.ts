import { readFileSync } from "node:fs";
import { resolve } from "node:path";
import type { Unit } from "../../src/cli/icsctl/wirecheck/rpcgen-source.ts";

interface CorpusUnit extends Unit {
  readonly name: string;
  /** `rfc4506` marks a unit that rpcgen rejects. */
  readonly oracle: "rpcgen" | "rfc4506";
  /** The path of the unit's test vectors, which are `type<TAB>hex` lines. */
  readonly vectors: string;
}

/** Returns the units in the directory `XDR_CORPUS`, or an empty array if that variable is not set. */
export function loadCorpusUnits(): CorpusUnit[] {
  const directory = process.env.XDR_CORPUS;
  if (!directory) return [];
  const units: CorpusUnit[] = JSON.parse(readFileSync(resolve(directory, "units.json"), "utf8"));
  return units.map((unit) => ({
    ...unit,
    files: unit.files.map((file) => resolve(directory, file)),
    vectors: resolve(directory, "vectors", `${unit.name}.tsv`),
  }));
}
