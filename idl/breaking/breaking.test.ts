import { expect, test } from "vitest";
import { parseSchema } from "../index.ts";
import { generateLines } from "../testing/sources.ts";
import { findBreakingChanges } from "./index.ts";

const findChanges = (old, updated) => findBreakingChanges(parseSchema(old), parseSchema(updated));
const findRules = (old, updated) =>
  findChanges(old, updated)
    .findings.map(({ rule }) => rule)
    .join(" ");
const declareStruct = (fields) => `struct s { ${fields}; };`;
const declareUnion = (arms, tag = "int") => `union u switch (${tag} t) { ${arms}; };`;
const declareProgram = (procedures, version = 1, program = 9) =>
  `program P { version V { ${procedures}; } = ${version}; } = ${program};`;
const PAIR = "struct pair { int a; int b; };";
const F = declareProgram("int F(int) = 1");

test.each([
  ["renamed fields", declareStruct("int a; int b"), declareStruct("int x; int y")],
  [
    "a renamed type",
    PAIR + declareStruct("pair p"),
    `struct two { int x; int y; }; ${declareStruct("two p")}`,
  ],
  ["renamed calls", F, "program Q { version W { int G(int) = 1; } = 1; } = 9;"],
  [
    "a renamed enumerator and arm",
    `enum e { A = 1 }; ${declareUnion("case A: int a", "e")}`,
    `enum e { B = 1 }; ${declareUnion("case B: int b", "e")}`,
  ],
  ["a typedef", declareStruct("int a"), `typedef int n; ${declareStruct("n a")}`],
  [
    "fields grouped into a struct",
    declareStruct("int a; int b; hyper c"),
    PAIR + declareStruct("pair p; hyper c"),
  ],
  [
    "arguments grouped into a struct",
    declareProgram("void F(int, int) = 1"),
    PAIR + declareProgram("void F(pair) = 1"),
  ],
  ["a wrapped arm", declareUnion("case 1: int a"), declareStruct("int a") + declareUnion("case 1: s a")],
  ["a flattened fixed array", declareStruct("int a[2]"), declareStruct("int x; int y")],
  [
    "an optional as a union",
    declareStruct("int *a"),
    declareUnion("case TRUE: int v; case FALSE: void", "bool") + declareStruct("u a"),
  ],
  [
    "a list as a union",
    declareStruct("int a; s *next"),
    declareUnion("case TRUE: s v; case FALSE: void", "bool") + declareStruct("int a; u next"),
  ],
  ["an optional as an array", declareStruct("int *a"), declareStruct("int a<1>")],
  ["a string as bytes", declareStruct("string a<4>"), declareStruct("opaque a<4>")],
])("%s: no finding in either direction", (_, old, updated) => {
  expect([findRules(old, updated), findRules(updated, old)]).toEqual(["", ""]);
});

test.each([
  ["bound-tightened", declareStruct("string a<9>"), declareStruct("string a<8>")],
  ["range-narrowed", declareStruct("int a"), declareStruct("short a")],
  ["range-narrowed", declareStruct("int a"), declareStruct("bool a")],
  ["range-narrowed", "enum e { A = 1 }; open e;", "enum e { A = 1 };"],
  [
    "enumerator-removed",
    `enum e { A = 1, B = 2 }; ${declareUnion("case A: void; case B: int b", "e")}`,
    `enum e { A = 1 }; ${declareUnion("case A: void", "e")}`,
  ],
  ["arm-removed", declareUnion("case 1: void; case 2: int b"), declareUnion("case 1: void")],
  ["default-removed", declareUnion("case 1: void; default: void"), declareUnion("case 1: void")],
  ["procedure-removed", declareProgram("int F(int) = 1; void G(void) = 2"), F],
  [
    "version-removed",
    "program P { version V { int F(int) = 1; } = 1; version W { int F(int) = 1; } = 2; } = 9;",
    F,
  ],
  ["program-removed", F, "const N = 1;"],
])("%s is a finding, and the reverse change is compatible (%#)", (rule, old, updated) => {
  expect([findRules(old, updated), findRules(updated, old)]).toEqual([rule, ""]);
});

test.each([
  ["field-order", declareStruct("int a; int b"), declareStruct("int b; int a")],
  ["field-order", declareStruct("int b; int a; hyper c"), PAIR + declareStruct("pair p; hyper c")],
  ["field-order", declareStruct("int a; int b"), "struct renamed { int b; int a; };"],
  ["field-added", declareStruct("int a; int b"), declareStruct("int a; int c; int b")],
  [
    "field-added",
    declareUnion("case 1: void; default: void"),
    declareUnion("case 1: void; case 2: int b; default: void"),
  ],
  ["field-removed", declareStruct("int a; int b"), declareStruct("int b")],
  ["type-changed", declareStruct("int a"), declareStruct("float a")],
  [
    "type-changed",
    `typedef int n; ${declareStruct("n a; n b<>; n *c")}`,
    `typedef hyper n; ${declareStruct("n a; n b<>; n *c")}`,
  ],
  ["type-changed", declareStruct("int a; s *l; s *r"), declareStruct("hyper a; s *l; s *r")],
  ["size-changed", declareStruct("opaque a[3]"), declareStruct("opaque a[4]")],
  ["size-changed", declareStruct("int a[3]"), declareStruct("int a[4]")],
  ["sign-changed", declareStruct("int a"), declareStruct("unsigned a")],
  ["sign-changed", declareStruct("unsigned hyper a"), declareStruct("hyper a")],
  [
    "number-changed",
    `enum e { A = 1 }; ${declareUnion("case A: int a", "e")}`,
    `enum e { A = 2 }; ${declareUnion("case A: int a", "e")}`,
  ],
  [
    "number-changed number-changed",
    declareUnion("case 1: int a; case 2: int b"),
    declareUnion("case 2: int a; case 1: int b"),
  ],
  ["number-changed", F, declareProgram("int F(int) = 2")],
  ["number-changed", F, declareProgram("int F(int) = 1", 2)],
  ["number-changed", F, declareProgram("int F(int) = 1", 1, 8)],
  ["argument-changed", F, declareProgram("int F(int, int) = 1")],
  [
    "argument-changed",
    PAIR + declareStruct("hyper x") + declareProgram("void F(pair) = 1"),
    PAIR + declareStruct("hyper x") + declareProgram("void F(s) = 1"),
  ],
  ["result-changed", F, declareProgram("void F(int) = 1")],
  [
    "oneway-changed",
    declareProgram("void F(int) = 1"),
    `${declareProgram("void F(int) = 1")} service P { oneway F; }`,
  ],
])("%s is reported once for each cause (%#)", (expected, old, updated) => {
  expect(findRules(old, updated)).toBe(expected);
});

test("a deleted unreferenced type is listed as unmatched, not as a finding", () => {
  expect(findChanges(PAIR + F, F)).toMatchObject({ findings: [], unmatched: [{ name: "pair" }] });
});

test("types that double at each level are not flattened", () => {
  const declareDoublingStructs = (leaf) =>
    `struct t0 { ${leaf} a; }; ${generateLines(90, (n) => `struct t${n + 1} { t${n} a; t${n} b; };`)}`;
  expect(findRules(declareDoublingStructs("int"), declareDoublingStructs("int z; int"))).toBe("field-added");
});
