import { readFileSync } from "node:fs";
import { dirname } from "node:path";
import { expect, test } from "vitest";
import { loadSchema } from "../idl/index.ts";
import { loadTypeCodecs } from "../src/cli/icsctl/schema/load-module.ts";
import { runIcsctl } from "../src/cli/testing/icsctl.ts";
import { loadCorpusUnits } from "./testing/corpus.ts";
import { describeIf, describeWith, RPCGEN } from "./testing/peers.ts";
import { testUnitsCompile, testUnitsRoundTrip } from "./testing/real-units.ts";

const units = loadCorpusUnits();

function roundTripVector({ xdr, json }, hex) {
  try {
    const value = xdr.decode(Buffer.from(hex, "hex"));
    const [direct, viaJson] = [value, json.parse(json.stringify(value))].map((each) =>
      Buffer.from(xdr.encode(each)).toString("hex"),
    );
    return direct === viaJson ? direct : `${direct}, but through JSON ${viaJson}`;
  } catch (error) {
    return String(error);
  }
}

describeIf(
  Boolean(process.env.XDR_CORPUS),
  "set XDR_CORPUS, as described in docs/testing.md",
  "the units of XDR_CORPUS",
  () => {
    testUnitsCompile(units);

    test.each(units)("$name: each vector encodes back to the same bytes, through JSON too", async (unit) => {
      const schema = loadSchema(unit.files, unit);
      const getTypeCodecs = await loadTypeCodecs(schema);
      const getCodecsByName = (name) =>
        getTypeCodecs({ kind: "named", definition: schema.types.find((type) => type.name === name) });
      const vectors = readFileSync(unit.vectors, "utf8")
        .match(/.+/g)
        .map((line) => line.split("\t"));
      const results = vectors.map(([type, hex]) => ({
        type,
        hex,
        actualHex: roundTripVector(getCodecsByName(type), hex),
      }));
      expect(results.filter(({ hex, actualHex }) => actualHex !== hex)).toEqual([]);
    });

    test.each([
      ["stellar-xdr", "TransactionEnvelope"],
      ["rfc7863-xdrzcc-rfc7863", "COMPOUND4args"],
    ])("%s: icsctl decode and icsctl encode round-trip a %s", async (name, type) => {
      const unit = units.find((each) => each.name === name);
      const [hex] = readFileSync(unit.vectors, "utf8")
        .match(new RegExp(`(?<=^${type}\\t)\\w+`, "gm"))
        .sort((a, b) => b.length - a.length);
      const args = ["--idl", dirname(unit.files[0]), type, "--format", "hex"];
      const { stdout } = await runIcsctl(["decode", ...args], { input: hex });
      expect((await runIcsctl(["encode", ...args], { input: stdout })).stdout).toBe(`${hex}\n`);
    });

    describeWith(RPCGEN, "units that rpcgen accepts", () =>
      testUnitsRoundTrip(
        units.filter(({ oracle }) => oracle === "rpcgen"),
        5,
      ),
    );
  },
);
