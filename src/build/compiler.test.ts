import { expect, test } from "vitest";
import { compileFiles } from "./compiler.ts";
import icsRpc from "./plugin.ts";

function createReader(files: Record<string, string>) {
  return (path: string) => {
    if (path in files) return files[path];
    throw new Error("no such file");
  };
}

test("compiles to JavaScript with declarations, or to TypeScript, and lists every path that it tried", () => {
  const read = createReader({ "api/a.x": '#include "b.x"\nconst A = B + C;', "include/b.x": "const B = 1;" });
  const options = { read, includeDirs: ["include"], defines: ["C=2"] };
  expect(compileFiles(["api/a.x"], options)).toEqual({
    code: expect.stringContaining("export const A = 3;"),
    declarations: expect.stringContaining("export declare const A"),
    diagnostics: [],
    dependencies: ["api/a.x", "api/b.x", "include/b.x"],
  });
  const typed = compileFiles(["a.x"], { read: () => "typedef int id;", language: "ts" });
  expect(typed).toMatchObject({
    code: expect.stringContaining("export type id = number;"),
    declarations: undefined,
  });
});

test("an extern import is relative to outputDirectory", () => {
  const read = createReader({ "api/a.x": "struct s { t a; };", "api/a.svc": 'extern t from "./t.js";' });
  const paths = ["api/a.svc", "api/a.x"];
  expect(compileFiles(paths, { read }).code).toContain('from "./t.js"');
  expect(compileFiles(paths, { read, outputDirectory: "out" }).code).toContain('from "../api/t.js"');
});

test("returns each error with its location and its source line", () => {
  const read = createReader({ "a.x": "struct s {\n  first a;\n  second b;\n};" });
  expect(compileFiles(["a.x"], { read })).toMatchObject({
    code: undefined,
    dependencies: ["a.x"],
    diagnostics: [
      { message: "unknown type 'first'", span: { file: "a.x", line: 2, column: 3, length: 5 } },
      { text: expect.stringMatching(/^a.x:3:3: error: unknown type 'second'\n +3 \| +second b;/) },
    ],
  });
  expect(compileFiles(["b.x"], { read }).diagnostics).toMatchObject([
    { message: "cannot read 'b.x': no such file" },
  ]);
});

test.each([
  [() => Buffer.from("const A = 1;"), "option 'read' must return a string, not "],
  [async () => "const A = 1;", "option 'read' must return a string, not "],
  [() => undefined, "option 'read' must return a string, not undefined"],
  [
    () => {
      throw "not stored";
    },
    "not stored",
  ],
])("reports why 'read' gave no text: %#", (read, reason) => {
  expect(compileFiles(["a.x"], { read }).diagnostics).toMatchObject([
    { message: expect.stringContaining(`cannot read 'a.x': ${reason}`) },
  ]);
});

test.each([
  [() => compileFiles(["a.x"], null), "expected an object of options, got null"],
  [() => icsRpc.rollup(null), "expected an object of options, got null"],
  [() => compileFiles("a.x"), "'paths' must be an array"],
  [() => compileFiles([]), "'paths' must contain at least one path"],
  [() => compileFiles([1]), "'paths[0]' must be a string"],
  [() => compileFiles(["a.x"], { language: "c" }), `'language' must be "js" or "ts", not "c"`],
  [() => compileFiles(["a.x"], { defines: { A: 1 } }), "'defines' must be an array"],
  [() => icsRpc.rollup({ include: ["."] }), "unknown option 'include'"],
  [() => icsRpc.rollup({ declarations: "no" }), "'declarations' must be a boolean"],
])("rejects an invalid argument: %#", (runCall, message) => {
  expect(runCall).toThrow(message);
});
