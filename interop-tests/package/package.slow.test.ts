import { cpSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { describeWith, RPCGEN } from "../testing/peers.ts";
import { installPackage, readPage, root, runProgram, writeExampleFiles } from "./testing/install.ts";

const directory = mkdtempSync(join(tmpdir(), "ics-package-"));
const app = join(directory, "app");

beforeAll(async () => {
  await installPackage(directory);
  writeExampleFiles(app, readPage("README.md"));
});
afterAll(() => rmSync(directory, { recursive: true }));

test.each(["README.md", "docs/getting-started.md"])(
  "installed from its tarball, the package does what %s shows",
  async (path) => {
    const page = readPage(path);
    writeExampleFiles(app, page);
    const lines = [...page.matchAll(/^```console\n(.*?)^```/gms)].flatMap(([, block]) =>
      block.split(/(?<=\n)/),
    );
    const commands = lines.filter((line) => line.startsWith("$ ")).map((line) => line.slice(2));
    const output = lines.filter((line) => !line.startsWith("$ ")).join("");
    expect(output).not.toBe("");
    expect(await runProgram(app, "sh", "-ec", commands.join(""))).toBe(output);
  },
);

test("the package's type declarations accept valid calls and reject invalid ones", async () => {
  await runProgram(app, "npx", "icsgen", "calc.x", "-o", "calc.mjs");
  cpSync(new URL("testing/usage.ts", import.meta.url), join(app, "usage.ts"));
  const typeRoots = join(root, "node_modules/@types");
  const compilerOptions = { strict: true, noEmit: true, module: "nodenext", target: "esnext" };
  const config = { compilerOptions: { ...compilerOptions, types: ["node"], typeRoots: [typeRoots] } };
  writeFileSync(join(app, "tsconfig.json"), JSON.stringify({ ...config, files: ["usage.ts"] }));
  expect(await runProgram(app, join(root, "node_modules/.bin/tsc"))).toBe("");
});

describeWith(RPCGEN, "the installed icsctl", () => {
  test("checks a file against rpcgen's C", async () => {
    writeFileSync(join(app, "point.x"), "struct point { int x; hyper y; };");
    expect(await runProgram(app, "npx", "icsctl", "wirecheck", "point.x")).toMatch(
      /^100 values of 1 types round-tripped/,
    );
  });
});
