import { spawnSync } from "node:child_process";
import {
  lstatSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterEach, beforeEach, expect, test } from "vitest";
import { writeOutputs } from "../../build/output-files.ts";
import { createProject, ICSGEN } from "../testing/icsgen.ts";
import { compileJob } from "./compile.ts";

let directory: string;

const getPath = (name: string) => join(directory, name);
const readText = (name: string) => readFileSync(getPath(name), "utf8");
const listFiles = () => readdirSync(directory).sort();
const runIcsgen = (...args: string[]) =>
  spawnSync(process.execPath, [ICSGEN, ...args], { cwd: directory, encoding: "utf8" });
const buildOutput = (output: string, file = "calc.x") =>
  writeOutputs(compileJob({ files: [getPath(file)], output: getPath(output) }));

beforeEach(() => {
  directory = mkdtempSync(join(tmpdir(), "icsgen-"));
  writeFileSync(getPath("calc.x"), "const LIMIT = 7;\n");
});
afterEach(() => rmSync(directory, { recursive: true }));

test("icsgen accepts rpcgen's flags, and derives the output path from the first .x file", () => {
  mkdirSync(getPath("lib"));
  writeFileSync(getPath("lib/more.x"), "#ifndef RPC_HDR\nconst SUM = A + B;\n#endif");
  writeFileSync(getPath("calc.x"), "#include <more.x>\nenum e { X };");
  writeFileSync(getPath("a.svc"), "open e;");
  const run = runIcsgen("-N", "-CM", "-DA=40", "-D", "B=2", "-URPC_HDR", "-Ilib", "a.svc", "calc.x");
  expect(run).toMatchObject({ status: 0, stdout: "", stderr: "" });
  expect(readText("calc.ts")).toContain("SUM = 42");
});

test("a compile error prints its diagnostic without a stack trace, and preserves the existing output", () => {
  buildOutput("calc.ts");
  const before = readText("calc.ts");
  writeFileSync(getPath("calc.x"), "typedef itn t;\n");
  const stderr =
    "calc.x:1:9: error: unknown type 'itn'\n    1 | typedef itn t;\n      |         ^^^ did you mean 'int'? If not: pass the file that defines the type, pass -D itn=TYPE, or declare the type extern in a .svc file\n";
  expect(runIcsgen("calc.x")).toMatchObject({ status: 1, stderr });
  expect(readText("calc.ts")).toBe(before);
});

test("the help shows an example", () => {
  expect(runIcsgen("--help").stdout).toContain("icsgen calc.x calc.svc -o calc.js");
});

test.each([
  ["out.mts", ["out.mts"]],
  ["out.js", ["out.d.ts", "out.js"]],
  ["out.mjs", ["out.d.mts", "out.mjs"]],
  ["new/out.ts", ["new"]],
])("output path %s generates %j, and overwrites on a second run", (output, written) => {
  buildOutput(output);
  writeFileSync(getPath("calc.x"), "const LIMIT = 8;");
  buildOutput(output);
  expect(listFiles()).toEqual(["calc.x", ...written]);
  expect(readText(output)).toContain("LIMIT = 8");
});

test("a file that icsgen did not generate is preserved, and no other output is written", () => {
  writeFileSync(getPath("out.d.ts"), "// mine");
  expect(() => buildOutput("out.js")).toThrow("cannot overwrite");
  expect([listFiles(), readText("out.d.ts")]).toEqual([["calc.x", "out.d.ts"], "// mine"]);
});

test("an output that is a symbolic link remains a symbolic link", () => {
  buildOutput("real.ts");
  symlinkSync(getPath("real.ts"), getPath("link.ts"));
  buildOutput("link.ts");
  expect(lstatSync(getPath("link.ts")).isSymbolicLink()).toBe(true);
});

test.each([
  ["out.h", "calc.x", "unsupported extension in output path"],
  ["out.d.ts", "calc.x", "unsupported extension in output path"],
  ["calc.x/out.ts", "calc.x", "cannot write"],
  ["out.ts", "absent.x", "no such file or directory"],
  ["out.ts", ".", "not a regular file"],
])("output %s from source %s is rejected", (output, file, message) => {
  expect(() => buildOutput(output, file)).toThrow(message);
  expect(listFiles()).toEqual(["calc.x"]);
});

test("a file with a BOM, CRLF and a Latin-1 comment generates the same output as a plain ASCII file", () => {
  buildOutput("clean.ts");
  writeFileSync(
    getPath("calc.x"),
    Buffer.from("\xef\xbb\xbf/* caf\xe9 */\r\n\r\nconst LIMIT = 7;\r\n", "latin1"),
  );
  buildOutput("saved.ts");
  expect(readText("saved.ts")).toBe(readText("clean.ts"));
});

test("an extern module's path resolves relative to its service file, for any output directory", () => {
  mkdirSync(getPath("spec"));
  writeFileSync(getPath("a.svc"), 'extern a from "./codec.js"; extern c from "some-package";');
  writeFileSync(getPath("spec/b.svc"), 'extern b from "./codec.js";');
  expect(runIcsgen("a.svc", "spec/b.svc", "-o", "spec/out.js")).toMatchObject({ status: 0 });
  expect(readText("spec/out.js").match(/^import { xdr_.*/gm)).toEqual([
    'import { xdr_a } from "../codec.js";',
    'import { xdr_b } from "./codec.js";',
    'import { xdr_c } from "some-package";',
  ]);
});

test("--check writes nothing, and fails for each output that is missing or stale", () => {
  const { runIcsgen, writeText, readText, listFiles } = createProject({ "a.x": "const N = 1;" });
  const runCheck = () => runIcsgen("--check", "a.x", "-o", "a.js");
  expect(runCheck()).toMatchObject({
    status: 1,
    stderr: expect.stringMatching(/a.js' is missing.*a.d.ts' is missing/s),
  });
  expect(listFiles()).toEqual(["a.x"]);
  runIcsgen("a.x", "-o", "a.js");
  writeText("a.js", `\ufeff${readText("a.js").replaceAll("\n", "\r\n")}`);
  expect(runCheck()).toMatchObject({ status: 0, stdout: "", stderr: "" });
  writeText("a.x", "const N = 2;");
  expect(runCheck()).toMatchObject({ status: 1, stderr: expect.stringContaining("'a.js' is stale") });
  expect(readText("a.js")).toContain("N = 1");
});

test("-h without other arguments prints the help", () => {
  expect(createProject().runIcsgen("-h")).toMatchObject({
    status: 0,
    stdout: expect.stringContaining("Usage: icsgen"),
  });
});
