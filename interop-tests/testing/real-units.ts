import { expect, test } from "vitest";
import { loadSchema } from "../../idl/index.ts";
import { runCrossCheck } from "../../src/cli/icsctl/wirecheck/cross-check.ts";
import { formatCrossCheck, listMismatches } from "../../src/cli/icsctl/wirecheck/report.ts";
import type { Unit } from "../../src/cli/icsctl/wirecheck/rpcgen-source.ts";
import { emitModules, runStrictTsc } from "./strict-tsc.ts";

type NamedUnit = Unit & { readonly name: string };

export function testUnitsCompile(units: readonly NamedUnit[]): void {
  test(`all ${units.length} compile unedited, and their output passes strict tsc`, () => {
    const modules = units.map((unit) => emitModules(unit.name, loadSchema(unit.files, unit)));
    expect(runStrictTsc(Object.assign({}, ...modules))).toEqual({ status: 0, output: "" });
  });
}

export function testUnitsRoundTrip(units: readonly NamedUnit[], valuesPerType: number): void {
  test.each(units)("$name: random values round-trip through rpcgen's C", async (unit) => {
    const check = await runCrossCheck(unit, loadSchema(unit.files, unit), { valuesPerType });
    expect(listMismatches(check).length, formatCrossCheck(check)).toBe(0);
  });
}
