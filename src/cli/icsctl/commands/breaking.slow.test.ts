import * as fc from "fast-check";
import { expect, test } from "vitest";
import { findBreakingChanges } from "../../../../idl/breaking/index.ts";
import { loadSchema, parseSchema } from "../../../../idl/index.ts";
import { loadCorpusUnits } from "../../../../interop-tests/testing/corpus.ts";
import { OWN_UNITS } from "../../../../interop-tests/testing/own-units.ts";
import { loadCodecs } from "../schema/load-module.ts";
import { Arbitraries } from "../values/arbitraries.ts";

test("comparing a real file with itself reports no finding", () => {
  for (const unit of [...OWN_UNITS, ...loadCorpusUnits()]) {
    const loadUnit = () => loadSchema(unit.files, unit);
    expect(findBreakingChanges(loadUnit(), loadUnit())).toEqual({ findings: [], unmatched: [] });
  }
});

const FIELDS =
  `int @,unsigned @,short @,unsigned char @,bool @,hyper @,float @,e @,string @<2>,string @<9>,opaque @<9>,
  opaque @[4],opaque @[3],int @[2],int @<1>,int @<3>,int *@,e *@,inner @,inner @[2],inner *@,u @,u @<2>,top *@`.split(
    /,\s*/,
  );
const createFieldChoices = (name, choices = FIELDS) => choices.map((text) => `${text.replace("@", name)};`);
const LEAF_FIELDS = FIELDS.filter((text) => !/^(inner|u|top) /.test(text));
/** A schema's source is the concatenation of one fragment from each row. */
const SCHEMA_FRAGMENTS = [
  ["enum e { A = 0, B = 1"],
  ["", ", C = 2", ", C = 3", ", D = 2", ", C = -1"],
  ["}; struct inner {"],
  createFieldChoices("a", LEAF_FIELDS),
  ["", ...createFieldChoices("b", LEAF_FIELDS)],
  ["}; union u switch (e t) { case A:", "}; union u switch (int t) { case 0:"],
  ["void;", ...createFieldChoices("c", LEAF_FIELDS), "inner c;"],
  ["", "case 1: void;", "case 1: int d;", "case 1: inner d;"],
  ["", "default: void;", "default: int f;"],
  ["}; struct top {"],
  createFieldChoices("g").slice(0, -1),
  ["", ...createFieldChoices("h")],
  ["", ...createFieldChoices("i")],
  ["}; program P { version V { void F(top) = 1; } = 1; } = 9;"],
];

test("every schema mutation that stops old encodings from round-tripping is reported", async () => {
  const picks = fc.tuple(...SCHEMA_FRAGMENTS.map((row) => fc.constantFrom(...row)));
  const rows = SCHEMA_FRAGMENTS.flatMap((row, index) => (row.length > 1 ? [index] : []));
  const mutations = fc.tuple(picks, picks, fc.subarray(rows, { minLength: 1, maxLength: 2 }));
  const counts = { broken: 0, passed: 0 };
  for (const [base, other, changed] of await fc.sample(mutations, { seed: 5, numRuns: 300 })) {
    const sources = [base, base.map((part, row) => (changed.includes(row) ? other[row] : part))].map(
      (parts) => parts.join(" "),
    );
    const [old, mutated] = sources.map((source) => parseSchema(source));
    const [writer, reader] = [(await loadCodecs(old))("top"), (await loadCodecs(mutated))("top")];
    const canRoundTrip = (value) => {
      const bytes = writer.encode(value);
      try {
        return Buffer.compare(reader.encode(reader.decode(bytes)), bytes) === 0;
      } catch {
        return false;
      }
    };
    const values = await fc.sample(new Arbitraries(old).createArbitrary(old.types[old.types.length - 1]), {
      seed: 5,
      numRuns: 30,
    });
    const isBroken = !values.every(canRoundTrip);
    const isPassed = findBreakingChanges(old, mutated).findings.length === 0;
    expect(isBroken && isPassed, sources.join("\n")).toBe(false);
    counts.broken += Number(isBroken);
    counts.passed += Number(isPassed);
  }
  expect(Math.min(counts.broken, counts.passed)).toBeGreaterThan(20);
});
