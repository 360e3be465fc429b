import * as fc from "fast-check";
import { describe, expect, test } from "vitest";
import { CompileError, parseSchema } from "../index.ts";
import type { Enum, Struct, Union } from "../schema.ts";
import { catchCompileError, compileTypes, generateLines, getCompileErrors } from "../testing/sources.ts";

describe("syntax errors", () => {
  test.each([
    ["struct s {\n int a\n int b;\n};", "2:7 expected ';', '<' or '[' before 'int' (add ';' here)"],
    ["struct s { int a; }", "1:20 expected ';' before the end of the file (add ';' here)"],
    ["strcut s { int a; };", "1:1 expected a definition, found 'strcut' (did you mean 'struct'?)"],
    [
      "struct s { int default; };",
      "1:16 expected a name or '*', found 'default' ('default' is a reserved word)",
    ],
    ["enum e { A; };", "1:11 expected ',', '=' or '}', found ';' (separate enumerators with ',')"],
    ["const A = ;", "1:11 expected a value, found ';'"],
    ["#define A 1\nconst A = 2;", "2:7 expected a name, found '1' (expanded from macro 'A')"],
    ['const A = "x;', `1:11 unterminated string literal (add " before the end of the line)`],
    ["const A = “1”;", "1:11 unexpected character '“' (U+201C)"],
    ["namespace n {", "1:11 namespace 'n' has no closing brace (add '}')"],
    ["}", "1:1 unmatched '}'"],
  ])("%j reports the expected diagnostic", (source, error) =>
    expect(getCompileErrors(source)).toEqual([error]),
  );

  test("one compilation reports all syntax and semantic errors, but no follow-on errors", () => {
    const source = [
      "struct a { int x int y; };",
      "struct b { a first; missing second; }",
      "enum c { ONE, TWO",
      "struct d { b x; c y; int z[ONE]; gone w; };",
      "const E = 09;",
    ].join("\n");
    expect(getCompileErrors(source).map((error) => error.split(" ", 2).join(" "))).toEqual([
      "1:18 expected",
      "2:38 expected",
      "4:1 expected",
      "4:34 unknown",
      "5:11 '09'",
    ]);
  });

  test("any mutated token sequence compiles or throws a CompileError", async () => {
    const valid = `namespace n { const A = ( 1 + 2 ) ; enum e { X , Y = A } ; typedef string t < A > ;
      struct s { unsigned long a [ 2 ] ; s * b ; union switch ( e k ) { case X : default : void ; } c ; } ; }
      program P { version V { s F ( unsigned , t x ) = 1 ; void G ( void ) = 2 ; } = 1 ; } = 9 ;
      service P { channel 8 ; oneway G ; } open e ; bytes t ; extern x from "x" ;
      #define M( a ) a ## a
      %#define N A`.split(/ +/);
    const edits = fc.array(fc.tuple(fc.nat(valid.length - 1), fc.constantFrom("", ...valid)), {
      maxLength: 3,
    });
    const property = fc.property(edits, (changes) => {
      const words = [...valid];
      for (const [index, word] of changes) words[index] = word;
      try {
        parseSchema(words.join(" "));
      } catch (error) {
        if (changes.length === 0 || !(error instanceof CompileError)) throw error;
      }
    });
    await fc.assert(property, { seed: 1, numRuns: 400 });
  });
});

describe("messages", () => {
  test("show the location, the line, carets and a hint", () => {
    expect(catchCompileError("typedef int fhandle;\nstruct s {\n\tfhandel dir;\n};").message).toBe(
      [
        "input.x:3:2: error: unknown type 'fhandel'",
        "    3 |         fhandel dir;",
        "      |         ^^^^^^^ did you mean 'fhandle'? If not: pass the file that defines the type, pass -D fhandel=TYPE, or declare the type extern in a .svc file",
      ].join("\n"),
    );
  });

  test("contain no control characters", () => {
    const { message } = catchCompileError('#error "\x1b[2J\x07\u202e\x9b"');
    expect(message.replaceAll("\n", "")).toMatch(/^[ -~\ufffd]+$/);
  });

  test("show only part of a very long line", () => {
    const [, line, carets] = catchCompileError(`${"const A = 1; ".repeat(500)}const B = nope;`).message.split(
      "\n",
    );
    expect(line.length).toBeLessThan(200);
    expect(line.indexOf("nope")).toBe(carets.indexOf("^^^^"));
  });

  test("stop after 100 errors", () => {
    const errors = getCompileErrors(generateLines(500, (i) => `typedef nope t${i};`));
    expect([errors.length, errors.at(-1)]).toEqual([101, "stopped after 100 errors"]);
  });
});

describe("comments", () => {
  const source = `/* Copyright (c) 1990 Somebody. */
struct first { int a; int b; /* Of b. */ };

/* A heading. */

/*
 * Leads,
 *   indented.
 */
struct second {
  // Above.
  int a;  /* Beside, */
          /* and on. */
  /** Of b. */
  struct first b;
};
enum third { // Of third.
  A = 1, /* Of A. */
  B      /* Of B. */
};
union fourth switch (int v) {
case 1: int a; /* Of a. */
};
program P { version V {
  /* Of F. */
  first
  F(int, int) = 1; // More.
} = 1; } = 1;
`;

  test("are attached to their declarations, except a license header", () => {
    const { types, programs } = parseSchema(source);
    const [first, second, third, fourth] = types as [Struct, Struct, Enum, Union];
    const getDocs = (declarations: readonly { doc?: string }[]) => declarations.map(({ doc }) => doc);
    expect(getDocs(types)).toEqual([undefined, "Leads,\n  indented.", "Of third.", undefined]);
    expect(getDocs(first.fields)).toEqual([undefined, "Of b."]);
    expect(getDocs(second.fields)).toEqual(["Above.\nBeside,\nand on.", "Of b."]);
    expect(getDocs(third.members)).toEqual(["Of A.", "Of B."]);
    expect(fourth.arms[0].field?.doc).toBe("Of a.");
    expect(programs[0].versions[0].procedures[0].doc).toBe("Of F.\nMore.");
  });

  test.each([
    ["CRLF", source.replaceAll("\n", "\r\n")],
    ["CR", source.replaceAll("\n", "\r")],
    ["a BOM", `\ufeff${source}`],
    ["a closing Ctrl-Z", `${source}\x1a`],
  ])("a file with %s has the same schema as an LF-only file", (_, saved) => {
    expect(parseSchema(saved)).toEqual(parseSchema(source));
  });
});

test("words that only some tools reserve are names", () => {
  const source = "pragma header demo;\nstruct open { int version; int program; double long; int pragma; };;";
  expect(compileTypes(source)).toEqual({ open: "{version: i32, program: i32, long: double, pragma: i32}" });
});

test.each([
  ["inline types", `typedef ${"struct { ".repeat(5000)}int a;${" } a;".repeat(5000)}`],
  ["parentheses", `const A = ${"(".repeat(5000)}1${")".repeat(5000)};`],
  ["signs", `const A = ${"- ".repeat(5000)}1;`],
  ["namespaces", "namespace n { ".repeat(5000)],
  ["conditions", `#if ${"(".repeat(5000)}1\n#endif`],
])("deeply nested %s are rejected", (_, source) => {
  expect(getCompileErrors(source)).toEqual([expect.stringContaining("deeper than 100 levels")]);
});

test("lists may be long", () => {
  const { types } = parseSchema(`enum e { ${generateLines(10_000, (i) => `E${i},`)} };
    union u switch (e k) { ${generateLines(10_000, (i) => `case E${i}:`)} void; };`);
  expect((types[1] as Union).arms[0].labels.at(-1)).toEqual({ value: 9999, name: "E9999" });
});
