import { expect, test } from "vitest";
import { parseSchema } from "./index.ts";
import { compileConstants, compileTypes, createFileReader, getCompileErrors } from "./testing/sources.ts";

const getProcedures = (source) => parseSchema(source).programs[0].versions[0].procedures;

test("a member that exists only in the RPC_HDR pass is not encoded", () => {
  const source = "struct t { int key;\n#ifdef RPC_HDR\nC_type *count;\n#endif\nint value; };";
  expect(compileTypes(source)).toEqual({ t: "{key: i32, value: i32}" });
});

test("a procedure has the header's number and the RPC_XDR pass's types", () => {
  const source = `program P { version V {\n#ifdef RPC_HDR\nint F(void) = 1; void G(void) = 3;
#else\nhyper F(void) = 2;\n#endif\n} = 1; } = 9;`;
  expect(getProcedures(source)).toMatchObject([
    { name: "F", number: 1, result: { kind: "hyper" } },
    { name: "G", number: 3 },
  ]);
});

test("a macro that only the RPC_HDR pass defines serves as a constant", () => {
  const source = "#define BASE 4\n#ifdef RPC_HDR\n#define SIZE BASE+1\n#endif\ntypedef opaque t[SIZE];";
  expect(compileTypes(source)).toEqual({ t: "opaque[5]" });
});

test("a tag alias does not hide a struct that only the RPC_HDR pass defines", () => {
  expect(compileTypes("typedef struct t t;\n#ifdef RPC_HDR\nstruct t { int a; };\n#endif").t).toBe(
    "{a: i32}",
  );
});

test("an enumerator that exists only in the RPC_XDR pass does not change implicit values", () => {
  const source = "enum e { A,\n#ifdef RPC_XDR\nB = 7,\n#endif\nC }; const X = B; const Y = C;";
  expect(compileConstants(source)).toEqual({ X: 7n, Y: 1n });
});

test.each(["typedef key t;", "typedef int t[SIZE];"])(
  "the hint for %s names -I and the missing files",
  (use) => {
    const read = createFileReader({ "found.x": '%#include "nested.h"' });
    const source = `%#include <stdio.h>\n%#include <proto/base.h>\n%#include "found.h"\n${use}`;
    expect(() => parseSchema(source, { read })).toThrow(
      /pass -I with the directory of proto\/base.x or nested.x;.* -D /,
    );
  },
);

test("an unknown name that resembles a known one gets both hints", () => {
  expect(() => parseSchema("typedef uint64_tt t;")).toThrow(/did you mean 'uint64_t'.*-D uint64_tt=TYPE/);
  expect(() => parseSchema("const SIZE = 1; typedef int t[SIZES];")).toThrow(
    /did you mean 'SIZE'.*-D SIZES=VALUE/,
  );
});

test.each([
  ["struct", "hyper", "i64"],
  ["enum", "unsigned int", "u32"],
  ["union", "unsigned long long", "u64"],
  ["struct", "uint32_t", "u32"],
  ["struct", "struct other", "other"],
])("-D replaces a name after %s with %s", (tag, replacement, expected) => {
  const source = `struct other { int a; }; typedef ${tag} ticks ticks; struct t { ${tag} ticks when; };
    program P { version V { ${tag} ticks F(${tag} ticks) = 1; } = 1; } = 9;`;
  expect(compileTypes(source, { defines: [`ticks=${replacement}`] }).t).toBe(`{when: ${expected}}`);
});

test("a result may be an optional or an array", () => {
  const source =
    "program P { version V { int *A(void) = 1; int[3] B(void) = 2; opaque<8> C(void) = 3; } = 1; } = 9;";
  expect(getProcedures(source).map(({ result }) => result)).toMatchObject([
    { kind: "optional" },
    { kind: "array", fixed: true, size: 3 },
    { kind: "opaque", fixed: false, size: 8 },
  ]);
});

test.each(["enum bool { FALSE = 0, TRUE = 1 };", "typedef enum { FALSE, TRUE } bool;"])(
  "%s does not change the schema",
  (source) => {
    expect(compileTypes(`${source} typedef bool t;`)).toEqual({ t: "bool" });
  },
);

test("any other definition of bool is an error", () => {
  expect(getCompileErrors("enum bool { FALSE = 1, TRUE = 0 };")).toEqual([
    expect.stringContaining("can only be defined as"),
  ]);
});

test.each(["result", "*result", "results[2]"])(
  "the declarator %s after a definition is ignored",
  (declarator) => {
    const types = compileTypes(`union outcome switch (int code) { case 0: void; } ${declarator};`);
    expect(Object.keys(types)).toEqual(["outcome"]);
  },
);

test("a missing ';' before a program is reported, and 'program' is not parsed as a declarator", () => {
  expect(getCompileErrors("struct t { int a; }\nprogram P { } = 1;")).toEqual([
    expect.stringContaining("expected ';' before 'program'"),
  ]);
});
