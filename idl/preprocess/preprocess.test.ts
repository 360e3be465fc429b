import { describe, expect, test } from "vitest";
import { Diagnostics } from "../diagnostics.ts";
import { loadSchema } from "../index.ts";
import {
  compileConstants,
  compileTypes,
  createFileReader,
  generateLines,
  getCompileErrors,
} from "../testing/sources.ts";
import { preprocessFiles } from "./preprocess.ts";

function expandSource(source: string) {
  const diagnostics = new Diagnostics();
  const { units } = preprocessFiles(["a.x"], { read: () => source }, diagnostics).xdr;
  diagnostics.throwIfFailed();
  return units[0].map(({ text }) => text).join(" ");
}

describe("macros", () => {
  test.each([
    ["rescans a replacement", "#define A B\n#define B 1\nA", "1"],
    ["does not expand a macro recursively", "#define A A B\n#define B A\nA", "A A"],
    ["takes arguments over several lines", "#define F(a, b) b a\nF((1, 2),\n3)", "3 ( 1 , 2 )"],
    ["does not expand a function-like macro without arguments", "#define F(a) a\nF + F(1)", "F + 1"],
    ["requires the parenthesis immediately after the name", "#define F (a) a\nF", "( a ) a"],
    ["calls a macro that a macro names", "#define G F\n#define F(a) <a>\nG(1)", "< 1 >"],
    ["expands arguments first", "#define F(a) [a]\nF(F(1))", "[ [ 1 ] ]"],
    ["stringizes without expanding", '#define N 1\n#define S(a) #a\nS(N  + "x")', '"N + \\"x\\""'],
    ["stringizes an expanded argument", "#define N 1\n#define S(a) #a\n#define T(a) S(a)\nT(N)", '"1"'],
    ["pastes, then rescans", "#define ab 7\n#define a 1\n#define P(x, y) x ## y\nP(a, b)", "7"],
    ["pastes empty arguments", "#define P(x, y, z) - x##y##z\nP(,,) P(1,,3) P(,2,)", "- - 13 - 2"],
    ["takes variable arguments", "#define V(a, ...) __VA_ARGS__ a\nV(1, 2, 3) V(4)", "2 , 3 1 4"],
    ["drops a comma before no arguments", "#define V(a, r...) a, ##r\nV(1) V(2, 3)", "1 2 , 3"],
    ["replaces a keyword", "#define long hyper\nlong", "hyper"],
    ["undefines a macro", "#define A 1\nA\n#undef A\nA", "1 A"],
    ["joins continued lines", "#define A 1\\\n2 \\ \n3\nA", "12 3"],
    ["defines no host macro", "linux unix", "linux unix"],
  ])("%s", (_, source, expected) => expect(expandSource(source)).toBe(expected));

  test("a member inside #ifdef is absent by default, and present with its macro", () => {
    const source = "struct s { int a;\n#ifdef WIDE\nint b;\n#endif\n};";
    expect(compileTypes(source)).toEqual({ s: "{a: i32}" });
    expect(compileTypes(source, { defines: ["WIDE"] })).toEqual({ s: "{a: i32, b: i32}" });
  });

  test("options define and remove macros", () => {
    const source =
      "const a = A; const b = B; const c = C(2);\n#if RPC_XDR && !defined RPC_HDR\nconst d = 4;\n#endif";
    const options = { defines: ["A", "B=(1+1)", "C(x)=x+1"], undefines: ["RPC_HDR"] };
    expect(compileConstants(source, options)).toEqual({ a: 1n, b: 2n, c: 3n, d: 4n });
  });

  test("an error in a macro is located at the invocation", () => {
    expect(getCompileErrors("#define T \\\n  nothing\nstruct s {\n  T a;\n};")[0]).toMatch(
      /^4:3 unknown type 'nothing'/,
    );
  });
});

describe("conditions", () => {
  test.each([
    ["1 + 2 * 3 == 7", true],
    ["!defined(RPC_HDR) && defined RPC_XDR", true],
    ["UNKNOWN", false],
    ["0 && 1 / 0", false],
    ["1 ? 2 : 1 % 0", true],
    ["-7 / 2 == -3 && (1 << 40) > 0xffffffffUL && 'a' == 97 && 010 == 8", true],
  ])("#if %s is %s", (condition, expected) => {
    expect(expandSource(`#if ${condition}\nyes\n#else\nno\n#endif`)).toBe(expected ? "yes" : "no");
  });

  test("only the first true branch is active, and an inactive branch may contain any text", () => {
    const source =
      "#if 0\n#if 1/0\n#else\na\n#endif\n#what\ndon't \"@\n#elif 1\nb\n#elif 1\nc\n#else\nd\n#endif";
    expect(expandSource(source)).toBe("b");
  });
});

describe("includes", () => {
  test("the search order is the including file's directory, then the include directories, and all files are listed", () => {
    const read = createFileReader({
      "src/a.x": '#include "b.x"\n#include <c.x>\n#include "c.x"\nconst A = B + C;',
      "src/b.x": '#ifndef B_X\n#define B_X\n#include "b.x"\nconst B = 1;\n#endif',
      "lib/b.x": "const B = 100;",
      "lib/c.x": "#pragma once\n#ifdef SEEN\n#error twice\n#endif\n#define SEEN\nconst C = 2;",
    });
    const schema = loadSchema(["src/a.x"], { read, includeDirs: ["lib"] });
    expect(schema.constants.at(-1)?.value).toBe(3n);
    expect(schema.files).toEqual(["src/a.x", "src/b.x", "lib/c.x"]);
  });

  test("parseSchema reads no file without options.read", () => {
    expect(getCompileErrors('#include "package.json"')[0]).toMatch(/cannot read .*no such file/);
  });

  test("an include cycle is reported with its files", () => {
    const read = createFileReader({ "b.x": '#include "input.x"\n#include "input.x"' });
    expect(getCompileErrors('#include "b.x"', { read })).toEqual([
      expect.stringContaining("include cycle: b.x -> input.x -> b.x"),
    ]);
  });
});

describe("a C passthrough line", () => {
  test("is skipped, also if indented or continued", () => {
    expect(expandSource("a\n  % it's /* C\n%#define M(x) \\\n  x\n%#include <x.h>\n%#if 0\nb")).toBe("a b");
  });

  test("defines a constant only if the constant is used and has no other definition", () => {
    const source = `%#define LEN 4 /* starts here
      % and ends here */
      % #define MORE LEN+1
      %#define TWICE (MORE*\\\n% 2)
      %#define CAST ((unsigned long) 3)
      %#define UNUSED a->b
      %#define OWN 1
      const OWN = 2;
      typedef int t[TWICE];
      typedef int u[OWN];
      typedef int v[CAST];`;
    expect(compileTypes(source)).toEqual({ t: "i32[6]", u: "i32[2]", v: "i32[3]" });
    expect(compileConstants(source)).toEqual({ TWICE: 6n, CAST: 3n, OWN: 2n });
  });

  test("with conflicting values is reported as ambiguous", () => {
    expect(
      getCompileErrors("%#if A\n%#define N 1\n%#else\n%#define N 2\n%#endif\nconst M = N;")[0],
    ).toContain("'N' is ambiguous");
  });
});

test.each([
  ["#error no  good", "1:2 #error no good"],
  ["#inclde <a>", "1:2 unknown directive '#inclde' (did you mean 'include'?)"],
  ["#if 1", "1:2 #if without #endif"],
  ["#endif", "1:2 #endif without #if"],
  ["#if 1\n#else\n#elif 1\n#endif", "3:2 #elif after #else"],
  ["#if 1 +\n#endif", "1:7 expected an operand at the end of the expression"],
  ["#ifdef\n#endif", "1:2 #ifdef requires a macro name"],
  ["#define F(a,) a", "1:9 the parameters of macro 'F' are malformed"],
  ["#define F(a) a\nF(1, 2)", "2:1 macro 'F' takes 1 argument(s), not 2"],
  ["#define F(a) a\nF(1", "2:1 unterminated argument list of macro 'F'"],
  ["#define A B\n#define B A\nconst C = A;", "3:11 unknown constant 'A' (macro 'A' expands to itself)"],
  ["const A = 1; /* oops", "1:14 unterminated comment (add */)"],
  ['#include "rpc.h"', "1:10 cannot read 'rpc.h': no such file (use %#include for a C header)"],
  ["c\0o\0", "'input.x' contains NUL bytes: the file is UTF-16 or binary (save the file as UTF-8)"],
])("%j is rejected", (source, error) => expect(getCompileErrors(source)).toContain(error));

describe("expansion limits", () => {
  test("a chain of 20,000 macros is expanded", () => {
    expect(expandSource(`${generateLines(20_000, (i) => `#define M${i} M${i + 1}`)}\nM0`)).toBe("M20000");
  });

  test("deeply nested calls are rejected", () => {
    expect(getCompileErrors(`#define F(a) a\n${"F(".repeat(500)}1${")".repeat(500)}`)[0]).toContain(
      "nest deeper",
    );
  });
});
