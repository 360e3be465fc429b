import { deepStrictEqual, ok } from "node:assert";
import * as fc from "fast-check";
import { loadTestSchema } from "../idl/emit/testing/compile.ts";
import { loadSchema } from "../idl/index.ts";
import { loadCodecs } from "../idl/testing/load.ts";
import { OWN_UNITS } from "../interop-tests/testing/own-units.ts";
import { Arbitraries } from "../src/cli/icsctl/values/arbitraries.ts";
import {
  applyEdits,
  applyMutation,
  catchExpectedError,
  createEditsArbitrary,
  defineFuzzTest,
  MUTATIONS,
} from "../src/testing/fuzz.ts";
import { XdrError } from "./index.ts";

const EDGE_CASE_IDL = `typedef opaque none[0]; typedef int *maybe; enum mode { ON = 1 };
  struct odd { none nothing<>; maybe *twice; mode any; int constructor; odd children<2>; };`;

const TYPES = [
  ...OWN_UNITS.map(({ files }) => loadSchema(files)),
  loadTestSchema(EDGE_CASE_IDL, "open mode;"),
].flatMap((schema) => {
  const arbitraries = new Arbitraries(schema);
  return loadCodecs(schema).map((type) => ({
    ...type,
    values: arbitraries.createArbitrary(type.definition),
  }));
});

/** Generates an index into `TYPES` and a value of that type. */
const VALUES = fc.oneof(...TYPES.map(({ values }, index) => fc.tuple(fc.constant(index), values)));
const options = { cases: 3000, outcomes: ["accepted", "rejected"] };

/** Returns true if two words differ only in a NaN payload or in the sign extension of a plain `char`. */
function isEquivalentWord(inputWord: number, outputWord: number, previous: number): boolean {
  const isNan = (word: number) => (word & 0x7f80_0000) === 0x7f80_0000;
  const isChar = (word: number) => word >= -128 && word < 256;
  if (isChar(inputWord) && isChar(outputWord) && (inputWord - outputWord) % 256 === 0) return true;
  return (isNan(inputWord) && isNan(outputWord)) || isNan(previous);
}

defineFuzzTest("mutated XDR throws an XdrError, or re-encodes to the same bytes", options, async () => [
  fc.tuple(VALUES, MUTATIONS),
  ([[index, original], mutation]) => {
    const { codec, json } = TYPES[index];
    const bytes = applyMutation(codec.encode(original), mutation);
    const value = catchExpectedError(() => codec.decode(bytes), XdrError);
    if (value instanceof XdrError) {
      ok(value.offset >= 0 && value.offset <= bytes.length, value);
      return "rejected";
    }
    const reencoded = Buffer.from(codec.encode(value));
    deepStrictEqual(codec.decode(reencoded), value);
    deepStrictEqual(json.parse(json.stringify(value)), value);
    if (reencoded.equals(bytes)) return "accepted";
    ok(/"NaN"|"letter"|"initials"/.test(json.stringify(value)) && reencoded.length === bytes.length);
    for (let offset = 0; offset < bytes.length; offset += 4) {
      const [inputWord, outputWord] = [bytes.readInt32BE(offset), reencoded.readInt32BE(offset)];
      ok(
        inputWord === outputWord ||
          isEquivalentWord(inputWord, outputWord, offset && bytes.readInt32BE(offset - 4)),
      );
    }
    return "normalized";
  },
]);

const JSON_FRAGMENTS = fc.constantFrom(
  ...'{}[]:,"\\\0\ufeff\r',
  ...`null true 0 -0 -1 0.5 1e3 1e39 1e999 1e-999 256 2147483648 4294967296 9007199254740993 [] {} [[]] {"value":null}
    "" "0" "-0" "NaN" "0g" "abc" "AB" "18446744073709551616" "__proto__" "constructor" "default" "\\ud800" "\\udc80"
    "\\udcc3\\udca9" "\\u0000" "\\x" ":"`.split(/\s+/),
);
const TOKEN = /"(?:[^"\\]|\\.)*"|[\w.+-]+|./gs;
const SCALAR = /(?<=^|[:,[])(?:"(?:[^"\\]|\\.)*"|[\w.+-]+)(?=$|[,\]}])/g;

defineFuzzTest("mutated JSON throws an XdrError, or round-trips through both codecs", options, async () => [
  fc.tuple(VALUES, createEditsArbitrary(JSON_FRAGMENTS), fc.boolean()),
  ([[index, original], changes, isScalarOnly]) => {
    const { codec, json } = TYPES[index];
    const valid = json.stringify(original);
    const scalars = applyEdits(valid.match(SCALAR) ?? [], changes);
    const text = isScalarOnly
      ? valid.replace(SCALAR, (scalar) => scalars.shift() ?? scalar)
      : applyEdits(valid.match(TOKEN), changes).join("");
    const value = catchExpectedError(() => json.parse(text), XdrError);
    if (value instanceof XdrError) return "rejected";
    deepStrictEqual(json.fromJson(JSON.parse(text.replace(/^\ufeff/, ""))), value);
    deepStrictEqual(json.parse(json.stringify(value)), value);
    // Two escaped bytes may form one valid UTF-8 sequence, so compare the encodings instead of the values.
    const bytes = codec.encode(value);
    deepStrictEqual(codec.encode(codec.decode(bytes)), bytes);
    return "accepted";
  },
]);
