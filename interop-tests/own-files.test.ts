import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { loadSchema } from "../idl/index.ts";
import { loadCodecs } from "../src/cli/icsctl/schema/load-module.ts";
import { listCTypes } from "../src/cli/icsctl/wirecheck/c-program.ts";
import { formatValue, OWN_UNITS } from "./testing/own-units.ts";
import { describeWith, RPCGEN } from "./testing/peers.ts";
import { testUnitsCompile, testUnitsRoundTrip } from "./testing/real-units.ts";

testUnitsCompile(OWN_UNITS);

test.each(OWN_UNITS)("$name: every type reads and writes the bytes recorded from rpcgen", async (unit) => {
  const schema = loadSchema(unit.files);
  const getCodec = await loadCodecs(schema);
  const lines = readFileSync(unit.recording, "utf8")
    .match(/[^\r\n]+/g)
    .map((line) => line.split("\t"));
  const types = listCTypes(schema).map(({ name }) => name);
  expect(new Set(lines.map(([type]) => type)), "after changing a .x file: npm run record").toEqual(
    new Set(types),
  );
  for (const [type, hex, value] of lines) {
    const decoded = getCodec(type).decode(Buffer.from(hex, "hex"));
    expect(formatValue(decoded), type).toBe(value);
    expect(Buffer.from(getCodec(type).encode(decoded)).toString("hex"), type).toBe(hex);
  }
});

// own-files.slow.test.ts has the other units.
describeWith(RPCGEN, "every-type.x, compared with C", () =>
  testUnitsRoundTrip(
    OWN_UNITS.filter(({ name }) => name === "every-type"),
    100,
  ),
);
