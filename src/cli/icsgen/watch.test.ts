import { existsSync, renameSync, rmSync, statSync } from "node:fs";
import { createInterface } from "node:readline";
import { expect, test } from "vitest";
import { createProject, ICSGEN } from "../testing/icsgen.ts";

function startWatching(files: Record<string, string>, ...args: string[]) {
  const project = createProject(files);
  const { stderr } = project.spawnNode(ICSGEN, "--watch", "a.x", ...args);
  const lines = createInterface({ input: stderr })[Symbol.asyncIterator]();
  // A partially written file may be compiled too, so skip the lines that do not match.
  const waitForOutput = async (expected: string) => {
    for (let line = await lines.next(); !line.value?.includes(expected); line = await lines.next()) {
      if (line.done) throw new Error(`icsgen exited before printing '${expected}'`);
    }
  };
  const replaceFile = (name: string, text: string) => {
    project.writeText("temporary", text);
    renameSync(project.getPath("temporary"), project.getPath(name));
  };
  return { ...project, waitForOutput, replaceFile };
}

test("an included file that is replaced by a rename is recompiled each time", async () => {
  const { waitForOutput, replaceFile, readText } = startWatching({
    "a.x": '#include "b.x"',
    "b.x": "const N = 1;",
  });
  await waitForOutput("a.ts is up to date");
  for (const n of [2, 3]) {
    replaceFile("b.x", `const N = ${n};`);
    await waitForOutput("up to date");
    expect(readText("a.ts")).toContain(`N = ${n}`);
  }
});

test("an error or a removed source preserves the existing output, and watching continues", async () => {
  const { waitForOutput, writeText, readText, getPath } = startWatching({ "a.x": "const N = 1;" });
  await waitForOutput("up to date");
  const before = readText("a.ts");
  writeText("a.x", "typedef itn t;");
  await waitForOutput("a.x:1:9: error: unknown type 'itn'");
  rmSync(getPath("a.x"));
  await waitForOutput("cannot read 'a.x'");
  expect(readText("a.ts")).toBe(before);
  writeText("a.x", "const N = 2;");
  await waitForOutput("up to date");
  expect(readText("a.ts")).toContain("N = 2");
});

test("after a failed first build, creating the missing include directory and file triggers a rebuild", async () => {
  const { waitForOutput, writeText, readText, getPath } = startWatching(
    { "a.x": "#include <b.x>" },
    "-I",
    "lib/new",
  );
  await waitForOutput("Nothing was written");
  expect(existsSync(getPath("a.ts"))).toBe(false);
  writeText("lib/new/b.x", "const N = 1;");
  await waitForOutput("up to date");
  expect(readText("a.ts")).toContain("N = 1");
});

test("saving identical content does not rewrite the output file", async () => {
  const { waitForOutput, replaceFile, getPath } = startWatching({ "a.x": "const N = 1;" });
  await waitForOutput("up to date");
  const { ino } = statSync(getPath("a.ts"));
  replaceFile("a.x", "const N = 1;");
  await waitForOutput("up to date");
  expect(statSync(getPath("a.ts")).ino).toBe(ino);
});

test("an unsupported output extension exits immediately with 2", () => {
  expect(createProject({ "a.x": "" }).runIcsgen("--watch", "a.x", "-o", "a.h").status).toBe(2);
});
