import { expect, test } from "vitest";
import { catchXdrError, compileModule, fromHex } from "../emit/testing/compile.ts";
import { generateLines, getCompileErrors } from "../testing/sources.ts";

/** Declares types `e0` to `e<levels>`, where `e<n>` contains 2^(n+1) - 1 values. */
const declareDoublingStructs = (levels: number) =>
  `typedef opaque e0[0];\n${generateLines(levels, (n) => `struct e${n + 1} { e${n} a; e${n} b; };`)}\n`;

test("structs that double an empty type are rejected at the first type over the limit", () => {
  expect(getCompileErrors(declareDoublingStructs(60))).toEqual([
    "9:8 zero-size type 'e8' exceeds the limit of 256 values",
  ]);
});

test("a zero-size type may contain at most 256 values", async () => {
  const { xdr_t } = await compileModule(`${declareDoublingStructs(0)} typedef e0 t[255];`);
  expect(xdr_t.decode(fromHex(""))).toHaveLength(255);
  expect(getCompileErrors(`${declareDoublingStructs(0)} typedef e0 t[256];`)).toEqual([
    expect.stringContaining("zero-size type 't' exceeds"),
  ]);
});

test.each([
  ["e7", 257],
  ["row", 256],
])("an array of %s is bounded by the values in its empty elements", async (element, maxLength) => {
  const { xdr_t } = await compileModule(
    `${declareDoublingStructs(7)} typedef e7 row[1]; typedef ${element} t<>;`,
  );
  const encodeLength = (count: number) => fromHex(count.toString(16).padStart(8, "0"));
  expect(xdr_t.decode(encodeLength(maxLength))).toHaveLength(maxLength);
  expect(catchXdrError(() => xdr_t.decode(encodeLength(maxLength + 1))).reason).toContain(
    "values in zero-size array elements exceeds the maximum of 65536",
  );
});
