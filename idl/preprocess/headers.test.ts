import { expect, test } from "vitest";
import { parseSchema } from "../index.ts";
import { compileTypes, createFileReader, getCompileErrors } from "../testing/sources.ts";

test("unknown names are looked up in the .x files of C headers, across include cycles and -I directories", () => {
  const read = createFileReader({
    "base.x": '%#include "input.h"\n% #include "gen/sizes.h"\ntypedef opaque key[SIZE];',
    "lib/gen/sizes.x": '%#include "base.h"\n%#define SIZE 8',
  });
  const source = "%#include <stdio.h>\n%#include <proto/base.h>\ntypedef key *t;";
  const options = { read, includeDirs: ["lib"] };
  expect(compileTypes(source, options)).toEqual({ t: "key*", key: "opaque[8]" });
  expect(parseSchema(source, options).followed).toEqual(["base.x", "lib/gen/sizes.x"]);
});

test("the .x file of a header is not loaded if no name is unknown", () => {
  const read = createFileReader({ "base.x": "typedef int key;" });
  expect(compileTypes('%#include "base.h"\ntypedef int t;', { read })).toEqual({ t: "i32" });
});

test("the .x file of a header inherits -D macros, but not the including file's macros", () => {
  const read = createFileReader({
    "base.x": "#ifdef WIDE\ntypedef hyper key;\n#else\ntypedef int key[N];\n#endif",
  });
  const source = '#define WIDE\n%#include "base.h"\ntypedef key t;';
  expect(compileTypes(source, { read, defines: ["N=2"] }).key).toBe("i32[2]");
});

test("errors in the .x file of a header are reported only if that file defines an unknown name", () => {
  const read = createFileReader({ "base.x": "typedef opaque key[SIZE];" });
  expect(getCompileErrors('%#include "base.h"\ntypedef key t;', { read })).toEqual([
    expect.stringContaining("unknown constant 'SIZE'"),
  ]);
  expect(getCompileErrors('%#include "base.h"\ntypedef nothing t;', { read })).toEqual([
    expect.stringContaining("unknown type 'nothing'"),
  ]);
});
