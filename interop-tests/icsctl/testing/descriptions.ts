import { expect, test } from "vitest";
import { parseDescription } from "../../../idl/description.ts";
import { loadSchema } from "../../../idl/index.ts";
import { printDescription, printProgram, printTypes } from "../../../idl/print.ts";
import { encodeSampleArguments } from "../../../idl/samples/arguments.ts";
import type { Schema, Type } from "../../../idl/schema.ts";
import { loadTypeCodecs } from "../../../src/cli/icsctl/schema/load-module.ts";

/** Returns a comparable copy of `part`, without source locations, comments or the spelling of case labels. */
function normalizeSchemaPart(part: unknown) {
  const text = JSON.stringify(part, (key, value) => {
    if (key === "location" || key === "doc") return undefined;
    if (key === "labels") return value.map((label: { value: number }) => label.value);
    return key === "definition" ? value.name : value;
  });
  return JSON.parse(text);
}

/** Asserts that `schema`, and the description of each version, parse back to the same definitions after printing. */
export function expectRoundTrip(schema: Schema) {
  const reparsed = parseDescription(
    [...printTypes(schema.types), ...schema.programs.map(printProgram)].join("\n"),
    "types",
  );
  expect(normalizeSchemaPart(reparsed.types)).toEqual(normalizeSchemaPart(schema.types));
  for (const program of schema.programs) {
    for (const version of program.versions) {
      const described = parseDescription(printDescription(program, version), version.name);
      expect(normalizeSchemaPart(described.programs)).toEqual(
        normalizeSchemaPart([{ ...program, versions: [version] }]),
      );
      const originals = described.types.map(({ name }) => schema.types.find((type) => type.name === name));
      expect(normalizeSchemaPart(described.types)).toEqual(normalizeSchemaPart(originals));
    }
  }
}

/** Defines the printing and template tests for each of `units`. */
export function testDescriptions(units) {
  test.each(units)("$name: the printed text compiles to the same types, names and flags", (unit) => {
    expectRoundTrip(loadSchema(unit.files, unit));
  });

  test.each(units)("$name: each type has a template, which its JSON codec accepts", async (unit) => {
    const schema = loadSchema(unit.files, unit);
    const getTypeCodecs = await loadTypeCodecs(schema);
    for (const definition of schema.types) {
      const type: Type = { kind: "named", definition };
      const { xdr, json } = getTypeCodecs(type);
      const bytes = encodeSampleArguments([type]);
      const reencoded = xdr.encode(json.parse(json.stringify(xdr.decode(bytes))));
      expect(bytes.equals(reencoded), definition.name).toBe(true);
    }
  });
}
