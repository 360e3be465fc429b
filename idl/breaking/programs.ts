import type { Declared, Procedure, Program } from "../schema.ts";
import type { Comparison } from "./comparison.ts";
import type { Site } from "./finding.ts";
import type { Slot } from "./layout.ts";

type Numbered = Declared & { readonly number: number };

/** Compares each old procedure with the updated procedure that receives its calls. */
export function comparePrograms(
  old: readonly Program[],
  updated: readonly Program[],
  comparison: Comparison,
): void {
  function matchDeclarations<T extends Numbered>(
    kind: "program" | "version" | "procedure",
    oldItems: readonly T[],
    newItems: readonly T[],
    parent?: Declared,
  ): [T, T][] {
    const oldNames = new Set(oldItems.map(({ name }) => name));
    const byName = new Map(newItems.map((item) => [item.name, item]));
    const byNumber = new Map(newItems.map((item) => [item.number, item]));
    return oldItems.flatMap((item): [T, T][] => {
      const { name, number } = item;
      const sameNumbered = byNumber.get(number);
      // Authors often reassign a name such as FS_VERSION to the newest version and rename the old version.
      const isMatchedByNumber = kind !== "procedure" && sameNumbered && !oldNames.has(sameNumbered.name);
      const counterpart = isMatchedByNumber ? sameNumbered : (byName.get(name) ?? sameNumbered);
      const site = { location: (counterpart ?? parent ?? item).location, label: `${kind} ${name}` };
      if (!counterpart) comparison.report(site, `${kind}-removed`, `(${number}) was removed`);
      else if (counterpart.number !== number) {
        comparison.report(site, "number-changed", `was ${number}, and is now ${counterpart.number}`);
      }
      return counterpart ? [[item, counterpart]] : [];
    });
  }

  for (const [oldProgram, program] of matchDeclarations("program", old, updated)) {
    for (const [oldVersion, version] of matchDeclarations(
      "version",
      oldProgram.versions,
      program.versions,
      program,
    )) {
      for (const [before, after] of matchDeclarations(
        "procedure",
        oldVersion.procedures,
        version.procedures,
        version,
      )) {
        compareProcedures(before, after, comparison);
      }
    }
  }
}

function compareProcedures(old: Procedure, updated: Procedure, comparison: Comparison): void {
  const { name, location } = updated;
  if (old.oneway !== updated.oneway) {
    comparison.report(
      { location, label: name },
      "oneway-changed",
      `is ${updated.oneway ? "now" : "no longer"} one-way`,
    );
  }
  const call: Site = { location, label: name, rule: "argument-changed" };
  const getArgumentSlots = ({ parameters }: Procedure): Slot[] =>
    parameters.map((parameter, index) => ({
      ...parameter,
      site: { ...call, label: `${name}'s argument ${parameter.name ?? index + 1}` },
    }));
  comparison.compare(getArgumentSlots(old), getArgumentSlots(updated), { ...call, label: `${name}'s call` });

  const site: Site = { location, label: `${name}'s result`, rule: "result-changed" };
  const getResultSlots = ({ result }: Procedure): Slot[] => (result ? [{ type: result, site }] : []);
  if (!old.oneway && !updated.oneway) comparison.compare(getResultSlots(old), getResultSlots(updated), site);
}
