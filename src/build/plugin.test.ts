import {
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  realpathSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { build } from "esbuild";
import { expect, onTestFinished, test } from "vitest";
import icsRpc from "./plugin.ts";

function createSource(text: string, subdirectory = "") {
  const parent = realpathSync(mkdtempSync(join(tmpdir(), "ics-plugin-")));
  onTestFinished(() => rmSync(parent, { recursive: true }));
  const directory = join(parent, subdirectory);
  mkdirSync(directory, { recursive: true });
  writeFileSync(join(directory, "a.x"), text);
  const runBuild = (options = {}) =>
    build({
      entryPoints: [join(directory, "a.x")],
      write: false,
      logLevel: "silent",
      plugins: [icsRpc.esbuild(options)],
    });
  return { directory, runBuild };
}

test("an error has its location in the bundler's own form", async () => {
  const { directory, runBuild } = createSource("\nconst A = B;");
  await expect(runBuild()).rejects.toMatchObject({
    errors: [{ location: { file: expect.stringMatching(/a\.x$/), line: 2, column: 10 } }],
  });
  expect(readdirSync(directory)).toEqual(["a.x"]);
});

test.each([
  ["", {}, ["a.d.x.ts", "a.x"]],
  ["", { declarations: false }, ["a.x"]],
  ["node_modules/api", {}, ["a.x"]],
])("in the directory '%s' with %j, a build leaves %j", async (subdirectory, options, expected) => {
  const { directory, runBuild } = createSource("const A = 1;", subdirectory);
  await runBuild(options);
  expect(readdirSync(directory)).toEqual(expected);
});

test("keeps declarations that were written by hand, and warns", async () => {
  const { directory, runBuild } = createSource("const A = 1;");
  writeFileSync(join(directory, "a.d.x.ts"), "export {};");
  expect((await runBuild()).warnings).toMatchObject([{ text: expect.stringContaining("cannot overwrite") }]);
  expect(readFileSync(join(directory, "a.d.x.ts"), "utf8")).toBe("export {};");
});
