import { expect, test } from "vitest";
import { compileConstants, compileTypes, getCompileErrors } from "../testing/sources.ts";

test.each([
  ["uint64 t", "u64"],
  ["uint t", "u32"],
  ["uid_t t<NGRPS>", "u32<16>"],
  ["opaque t<-1>", "opaque<>"],
  ["int t<~0>", "i32<>"],
])("typedef %s is %s", (declaration, t) => expect(compileTypes(`typedef ${declaration};`)).toEqual({ t }));

test("a fixed length cannot be negative", () => {
  expect(getCompileErrors("typedef int t[-1];")).toEqual([expect.stringContaining("must be from 0")]);
});

test("true and false are labels", () => {
  const { u } = compileTypes("union u switch (bool b) { case true: int n; case false: void; };");
  expect(u).toBe("b: bool | 1 n: i32 | 0 void");
});

test("digits may be grouped", () => {
  expect(compileConstants("const A = 12'500; const B = 0xff_00;")).toEqual({ A: 12500n, B: 0xff00n });
});

test("a C macro that aliases the routine of an unknown type resolves the type", () => {
  const source = `%#define xdr_stamp xdr_u_hyper\n%#define xdr_own xdr_int
    typedef string own<>; struct s { stamp a; own b; };`;
  expect(compileTypes(source).s).toBe("{a: u64, b: own}");
});

test.each([
  ["conflict", "%#define xdr_stamp xdr_int\n%#define xdr_stamp xdr_hyper"],
  ["form a cycle", "%#define xdr_stamp xdr_stamp"],
])("C macros for a routine that %s leave its type unknown", (_, macros) => {
  expect(getCompileErrors(`${macros}\ntypedef stamp t;`)).toEqual([
    expect.stringContaining("unknown type 'stamp'"),
  ]);
});

test("a constant from a C header is not resolved as a built-in constant", () => {
  expect(getCompileErrors("typedef string t<MAXHOSTNAMELEN>;")[0]).toContain("pass -D MAXHOSTNAMELEN=VALUE");
});
