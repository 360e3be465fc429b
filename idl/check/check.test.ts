import { describe, expect, test } from "vitest";
import { loadSchema, parseSchema } from "../index.ts";
import {
  compileConstants,
  compileTypes,
  createFileReader,
  formatShortType,
  generateLines,
  getCompileErrors,
} from "../testing/sources.ts";

describe("types", () => {
  test.each([
    ["unsigned t", "u32"],
    ["unsigned long int t", "u32"],
    ["long t", "i32"],
    ["short int t", "i16"],
    ["char t[2]", "char[2]"],
    ["signed char t", "i8"],
    ["u_char t", "u8"],
    ["unsigned hyper int t", "u64"],
    ["long long t", "i64"],
    ["u_quad_t *t", "u64*"],
    ["bool_t t<>", "bool<>"],
    ["quadruple t", "quadruple"],
    ["netobj t", "opaque<1024>"],
    ["des_block t", "opaque[8]"],
    ["opaque t[0]", "opaque[0]"],
    ["string t", "string<>"],
    ["string t<MAXNETNAMELEN>", "string<255>"],
  ])("typedef %s is %s", (declaration, t) => expect(compileTypes(`typedef ${declaration};`)).toEqual({ t }));

  test("a built-in struct appears once used, and a source definition overrides a built-in type", () => {
    expect(compileTypes("struct s { netbuf a; struct netbuf b; int64_t c; }; typedef int int64_t;")).toEqual({
      netbuf: "{maxlen: u32, buf: opaque<>}",
      s: "{a: netbuf, b: netbuf, c: int64_t}",
      int64_t: "i32",
    });
  });

  test("inline types are named after their parent and member, and declared names take precedence", () => {
    const source = `namespace demo { struct a { union switch (int v) { case 0: enum { X } e; } ext; }; }
      typedef int a_ext; typedef struct { int x; } b; typedef struct tag { int y; } c; typedef enum { Y } d<2>;`;
    expect(compileTypes(source)).toEqual({
      a: "{ext: a_ext_}",
      a_ext_: "v: i32 | 0 e: a_ext__e",
      a_ext__e: "X=0",
      a_ext: "i32",
      b: "{x: i32}",
      c: "tag",
      tag: "{y: i32}",
      d: "d_element<2>",
      d_element: "Y=0",
    });
  });

  test("tags, forward declarations and repeated definitions do not change the schema", () => {
    const source = `struct item; typedef struct item item; struct item { unsigned a; enum k b; };
      enum k { A }; struct item { /* again */ unsigned int a; k b; }; enum k { A }; const N = 1; const N = 0x1;`;
    expect(compileTypes(source)).toEqual({ item: "{a: u32, b: k}", k: "A=0" });
    expect(compileConstants(source)).toEqual({ N: 1n });
  });

  test("the innermost namespace is searched first, and colliding names get a namespace prefix", () => {
    const source = `typedef int t; const N = 1;
      namespace a { typedef bool t; const N = 2; namespace b { struct s { t x[N]; ::t y[::N]; c::t z[c::N]; }; }; }
      namespace c { typedef float t; const N = 3; }`;
    expect(compileTypes(source)).toEqual({
      t: "i32",
      a_t: "bool",
      c_t: "float",
      s: "{x: a_t[2], y: t[1], z: c_t[3]}",
    });
    expect(compileConstants(source)).toEqual({ N: 1n, a_N: 2n, c_N: 3n });
  });

  test("files share one namespace, in any order", () => {
    const read = createFileReader({ "a.x": "typedef b a[N];", "b.x": "typedef int b; const N = 2;" });
    expect(loadSchema(["a.x", "b.x"], { read }).types.map(({ name }) => name)).toEqual(["a", "b"]);
  });

  test("JavaScript built-in names are ordinary identifiers", () => {
    const source =
      "struct Error { int constructor; int __proto__; }; typedef Error toString[valueOf]; const valueOf = 1;";
    expect(compileTypes(source)).toEqual({
      Error: "{constructor: i32, __proto__: i32}",
      toString: "Error[1]",
    });
  });
});

describe("linked lists", () => {
  test.each([
    ["struct n { int v; struct n *next; };", "{v: i32} linked by next"],
    ["typedef m *p; typedef n m; struct n { int v; p next; };", "{v: i32} linked by next"],
    ["struct n { n *next; int v; };", "{next: n*, v: i32}"],
    ["struct n { n *left; n *right; };", "{left: n*, right: n*}"],
    ["typedef n kids<>; struct n { kids k; n *next; };", "{k: kids, next: n*}"],
    ["typedef n *p; struct n { p *next; };", "{next: p*}"],
    ["typedef loop loop<>; struct n { loop v; n *next; };", "{v: loop} linked by next"],
  ])("%s gives %s", (source, n) => expect(compileTypes(source).n).toBe(n));

  test("the legacy syntax struct *name defines a linked list", () => {
    expect(compileTypes("struct *n { int v; n next; };")).toEqual({
      n: "n_element*",
      n_element: "{v: i32} linked by next",
    });
  });
});

describe("values", () => {
  test("constants keep their exact value", () => {
    const source = String.raw`const A = -0x10; const B = 017; const C = 18446744073709551615; const D = (1 << 4 | 1) * E;
      const E = 2; const F = "a\n\"\xff"; const G = F;`;
    const text = 'a\n"\udcff';
    expect(compileConstants(source)).toEqual({
      A: -16n,
      B: 15n,
      C: 2n ** 64n - 1n,
      D: 34n,
      E: 2n,
      F: text,
      G: text,
    });
  });

  test("enumerators auto-increment, may share values and wrap to 32 bits", () => {
    expect(compileTypes("enum e { A, B = LATER, C, D = A, E = 0xffffffff, }; const LATER = 5;").e).toBe(
      "A=0 B=5 C=6 D=0 E=-1",
    );
  });

  test("a label is looked up first in the discriminant's enum", () => {
    const source = `enum a { RED = 1 }; enum b { RED = 2, BLUE = 3 }; typedef b c;
      union u switch (c k) { default: int rest; case RED: case BLUE: void; case a::RED: int other; };`;
    expect(compileTypes(source).u).toBe("k: c | 2,3 void | 1 other: i32 | default rest: i32");
  });

  test.each([
    ["bool k) { case TRUE: int a; case FALSE: void;", "k: bool | 1 a: i32 | 0 void"],
    ["int k) { case -1: void; case 1: int n;", "k: i32 | -1 void | 1 n: i32"],
    ["unsigned k) { case -1: void;", "k: u32 | 4294967295 void"],
    ["int k) { default: void;", "k: i32 | default void"],
    ["int k) { case 0: int a; case 1: bool a;", "k: i32 | 0 a: i32 | 1 a_: bool"],
    ["bool k) { case 0: void; case 1: u next;", "k: bool | 0 void | 1 next: u"],
  ])("union switch (%s } is accepted", (body, u) =>
    expect(compileTypes(`union u switch (${body} };`).u).toBe(u),
  );

  test("a chain of 10,000 constants is evaluated", () => {
    expect(
      compileConstants(`${generateLines(10_000, (i) => `const C${i} = C${i + 1} + 1;`)} const C10000 = 0;`)
        .C0,
    ).toBe(10_000n);
  });
});

describe("programs", () => {
  const formatProcedures = (source: string) =>
    parseSchema(source).programs.flatMap(({ versions }) =>
      versions.flatMap((version) =>
        version.procedures.map(({ name, number, parameters, result }) => {
          const list = parameters.map((each) => `${formatShortType(each.type)} ${each.name ?? ""}`.trim());
          return `${version.name}.${name}(${list.join(", ")}) ${result ? formatShortType(result) : "void"} = ${number}`;
        }),
      ),
    );

  test("all argument forms are accepted, and a single pointer argument has no presence flag", () => {
    const source = `program P { version V {
      void A(void) = 0; string B() = 1; unsigned C(string path<64>, unsigned, unsigned long) = 2;
      void D(int *) = 3; void E(int *a, int) = 4; struct { int a; } F(enum { X }) = 5; } = 1; } = 2;`;
    expect(formatProcedures(source)).toEqual([
      "V.A() void = 0",
      "V.B() string<> = 1",
      "V.C(string<64> path, u32, u32) u32 = 2",
      "V.D(i32) void = 3",
      "V.E(i32* a, i32) void = 4",
      "V.F(F_arg1) F_result = 5",
    ]);
  });

  test("numbers may be given by name, and a version name in two programs gets a program prefix", () => {
    const source = `const N = 7;
      program P { version V { void F() = N; } = 1; version W { void F() = 7; void G() = H; } = 2; } = 1;
      program Q { version V { void H() = 9; void N() = F; } = W; } = 2;`;
    expect(formatProcedures(source)).toEqual([
      "P_V.F() void = 7",
      "W.F() void = 7",
      "W.G() void = 9",
      "Q_V.H() void = 9",
      "Q_V.N() void = 7",
    ]);
  });
});

const PROGRAM = "program P { version V { void LOG(int) = 1; int ADD(int) = 2; } = 1; } = 1;\n";

describe("the service file", () => {
  test("marks procedures and assigns a channel", () => {
    const [program] = parseSchema(
      `service P { channel 8; oneway LOG; idempotent ADD, LOG; nosignal ADD; }${PROGRAM}`,
    ).programs;
    expect(program.channel).toBe(8);
    expect(program.versions[0].procedures).toMatchObject([
      { oneway: true, idempotent: true, nosignal: false },
      { oneway: false, idempotent: true, nosignal: true },
    ]);
  });

  test("applies open, bytes and extern declarations", () => {
    const source = `enum e { A }; typedef string n<9>; typedef n m; struct own { int a; }; struct s { own a; other b; enum { B } c; };
      open e, s_c; bytes n; bytes m; extern own from "./own.js"; extern other from "pkg";`;
    expect(compileTypes(source)).toEqual({
      e: "open A=0",
      n: "opaque<9>",
      m: "opaque<9>",
      own: "from ./own.js",
      other: "from pkg",
      s: "{a: own, b: other, c: s_c}",
      s_c: "open B=0",
    });
  });

  test.each([
    ["service P { oneway ADD; }", "'ADD' cannot be oneway, because the result type is not void"],
    ["service P { oneway LGO; }", "unknown procedure 'LGO' (did you mean 'LOG'?)"],
    ["service P { channel 7; }", "a channel must be from 8 to 63, not 7"],
    ["service P { channel 64; }", "a channel must be from 8 to 63, not 64"],
    ["program Q {} = 2; service P { channel 8; } service Q { channel 8; }", "'P' already has channel 8"],
    ["service V {}", "unknown program 'V'"],
    ["typedef int t; open t;", "cannot mark 't' as open: expected an enum"],
    ["typedef int t; bytes t;", "cannot mark 't' as bytes: expected a string type"],
  ])("%s is rejected", (source, error) =>
    expect(getCompileErrors(PROGRAM + source)).toEqual([expect.stringContaining(error)]),
  );
});

test.each(
  [
    ["struct s { s a; };", "type 's' contains itself: s -> s"],
    ["struct top { a x; }; struct a { b x[2]; }; typedef a b;", "type 'a' contains itself: a -> b -> a"],
    [
      "typedef a b; typedef b a; union u switch (a k) { case 0: void; };",
      "type 'b' contains itself: b -> a -> b",
    ],
    ["union u switch (int k) { case 0: u a; };", "type 'u' contains itself"],
    [
      `${generateLines(5000, (i) => `typedef t${i + 1} t${i};`)} typedef int t5000;`,
      "nests deeper than 200 levels",
    ],
    ["const A = B; const B = A;", "the value of 'A' depends on itself"],
    ["enum e { A = B, B };", "depends on itself"],
    ["const A = 1; const A = 2;", "constant 'A' is redefined with a different value"],
    [
      "typedef int t; typedef bool t;",
      "type 't' has conflicting definitions (the first definition is at input.x:1:13)",
    ],
    ["struct s { int a; int a; };", "1:23 duplicate field 'a'"],
    ["enum e { A, A };", "duplicate enumerator 'A'"],
    ["enum a { X = 1 }; enum b { X = 2 }; const C = X;", "'X' is ambiguous"],
    ["namespace a { typedef int t; } namespace b { typedef int t; } typedef t u;", "(use a::t or b::t)"],
    ["enum e { A = 0x100000000 };", "an enumerator must be from -2147483648 to 4294967295, not 4294967296"],
    ["typedef int t[-1];", "a length must be from 0 to 4294967295, not -1"],
    ['const S = "s"; typedef int t<S>;', "a bound must be from -1 to 4294967295, not a string"],
    [
      "typedef opaque t[UUID_LEN];",
      "unknown constant 'UUID_LEN' (if a C header defines the constant, pass -D UUID_LEN=VALUE)",
    ],
    ["const A = 1 / 0;", "division by zero"],
    ["const A = 1.5;", "'1.5' is not an integer"],
    ["const A = 1 << 200; const B = A * A;", "more than 256 bits"],
    ['const A = "caf\ufffd";', "string literal is not valid UTF-8"],
    ["typedef opaque t;", "opaque data requires a length or a bound"],
    ["typedef string t[4];", "a string cannot have a fixed length"],
    ["typedef string *t;", "'string' cannot be optional without a typedef"],
    ["union u switch (hyper k) { case 0: void; };", "the discriminant of 'u' must be"],
    ["union u switch (bool k) { case 2: void; };", "a case label must be from 0 to 1, not 2"],
    ["union u switch (u_char k) { case 256: void; };", "a case label must be from 0 to 255, not 256"],
    ["union u switch (int k) { case 1: void; case TRUE: void; };", "duplicate case 1"],
    ["union u switch (int k) { default: void; default: void; };", "duplicate default"],
    ["program P { version V { void A() = 1; void B() = 1; } = 1; } = 1;", "duplicate procedure number 1"],
    ["program P { version V { void A() = 1; void A() = 2; } = 1; } = 1;", "duplicate procedure 'A'"],
    ["program P { version V {} = 1; version W {} = 1; } = 1;", "duplicate version number 1"],
    ["program P {} = 1; program P {} = 2;", "program 'P' is redefined with a different number"],
    ["program P {} = -1;", "a program number must be from 0 to 4294967295, not -1"],
  ].map(([source, error]) => ({ source, error })),
)("the only error contains $error", ({ source, error }) => {
  expect(getCompileErrors(source)).toEqual([expect.stringContaining(error)]);
});
