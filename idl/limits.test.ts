import { mkdtempSync, rmSync, truncateSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { findBreakingChanges } from "./breaking/index.ts";
import { parseDescription } from "./description.ts";
import { catchXdrError, compileModule, fromHex } from "./emit/testing/compile.ts";
import { parseSchema } from "./index.ts";
import { readSource } from "./preprocess/files.ts";
import { SampleValues } from "./samples/values.ts";
import { generateLines, getCompileErrors } from "./testing/sources.ts";

const nestSource = (n, open, middle, close = "") => open.repeat(n) + middle + close.repeat(n);
const readInclude = (path) => (path === "1" ? "" : `#include "${Number(path) - 1}"\n`);

test.each([
  ["includes", 100, (n) => `#include "${n}"\n`, "100"],
  ["parentheses", 100, (n) => `const A = ${nestSource(n, "(", "1", ")")};`, "100 levels"],
  ["braces", 100, (n) => `typedef ${nestSource(n, "struct { ", "int a;", " } a;")}`, "100 levels"],
  ["namespaces", 100, (n) => nestSource(n, "namespace n { ", "const A = 1;", "}"), "100 levels"],
  ["macro calls", 100, (n) => `#define F(a) a\nconst A = ${nestSource(n, "F(", "1", ")")};`, "100 levels"],
  [
    "macro calls around a plain macro",
    100,
    (n) => `#define F(a) a\n#define ONE 1\nconst A = ${nestSource(n, "F(", "ONE", ")")};`,
    "100 levels",
  ],
  ["operators", 100, (n) => `const A = ${nestSource(n, "- ", "1")};`, "100 levels"],
  [
    "thousands of characters from macros",
    4000,
    (n) => `#define M ${"x".repeat(998)}\n${generateLines(n, (i) => `struct s${i} { int M; };`)}`,
    "4000000 characters",
  ],
  [
    "levels of types",
    200,
    (n) => `typedef int t1; ${generateLines(n - 1, (i) => `typedef t${i + 1} t${i + 2};`)}`,
    "200 levels",
  ],
  ["bits of a constant", 256, (n) => `const A = ${2n ** BigInt(n) - 1n};`, "256 bits"],
])("%s: the limit is %i", (_, limit, source, message) => {
  expect(() => parseSchema(source(limit), { read: readInclude })).not.toThrow();
  expect(getCompileErrors(source(limit + 1), { read: readInclude })[0]).toContain(message);
});

test("a source file may have at most 16 MiB", () => {
  const directory = mkdtempSync(join(tmpdir(), "limits-"));
  onTestFinished(() => rmSync(directory, { recursive: true }));
  const path = join(directory, "a.x");
  writeFileSync(path, " ".repeat(2 ** 24));
  expect(readSource(path).length).toBe(2 ** 24);
  truncateSync(path, 2 ** 24 + 1);
  expect(() => readSource(path)).toThrow("16777217 exceeds the limit of 16777216 bytes");
});

test("a compilation reports at most 100 errors", () => {
  const getReportedErrors = (n) =>
    getCompileErrors(generateLines(n, (i) => `typedef nope t${i};`)).filter((each) => each.includes("nope"));
  expect([99, 100, 101].map((n) => getReportedErrors(n).length)).toEqual([99, 100, 100]);
});

test("a recursive value may have at most 2,000 levels", async () => {
  const { xdr_t } = await compileModule(
    "union t switch (bool more) { case TRUE: t kid; case FALSE: void; };",
  );
  const encodeLevels = (levels) => fromHex(nestSource(levels - 1, "00000001", "00000000"));
  const deepest = xdr_t.decode(encodeLevels(2000));
  expect(xdr_t.encode(deepest)).toHaveLength(8000);
  expect(catchXdrError(() => xdr_t.decode(encodeLevels(2001))).reason).toContain("2000 levels");
  expect(catchXdrError(() => xdr_t.encode({ more: true, kid: deepest })).reason).toContain("2000 levels");
});

test("a value may have at most 65,536 zero-size elements", async () => {
  const { xdr_t } = await compileModule("struct e {}; struct t { e a<>; e b<>; };");
  expect(xdr_t.decode(fromHex("0000ffff 00000001")).a).toHaveLength(65_535);
  expect(catchXdrError(() => xdr_t.decode(fromHex("0000ffff 00000002"))).reason).toContain("65536");
});

test("a comparison flattens at most 10,000 fields and elements", () => {
  const countFindings = (n) =>
    findBreakingChanges(
      parseSchema(`struct s { int a[${n}]; };`),
      parseSchema(`struct s { ${generateLines(n, (i) => `int a${i};`)} };`),
    ).findings.length;
  expect(countFindings(10_000)).toBe(0);
  expect(countFindings(10_001)).toBeGreaterThan(0);
});

test("a zero-size type in a description may contain at most 256 values, including itself", () => {
  const parseEmptyFields = (n) =>
    parseDescription(`struct e {}; struct t { ${generateLines(n - 1, (i) => `e a${i};`)} };`, "it");
  expect(() => parseEmptyFields(256)).not.toThrow();
  expect(() => parseEmptyFields(257)).toThrow("limit of 256 values");
});

test("a value in a sample program may have at most 20,000 characters", () => {
  const createSample = (nameLength) => {
    const schema = parseSchema(`struct t { int ${"a".repeat(nameLength)}; };`);
    return new SampleValues(schema, { getName: ({ name }) => name }).getExpression({
      kind: "named",
      definition: schema.types[0],
    });
  };
  const maxNameLength = 20_000 - (createSample(100).length - 100);
  expect([createSample(maxNameLength).length, createSample(maxNameLength + 1)]).toEqual([20_000, undefined]);
});
