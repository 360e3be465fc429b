import { spawn, spawnSync } from "node:child_process";
import {
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { onTestFinished } from "vitest";

const ROOT = join(import.meta.dirname, "../../..");
export const ICSGEN = join(ROOT, "dist/src/cli/icsgen.js");

/**
 * Creates a project directory that depends on the built package. Its files and processes are cleaned up
 * after the test.
 */
export function createProject(files: Record<string, string> = {}) {
  const cwd = mkdtempSync(join(tmpdir(), "icsgen-"));
  onTestFinished(() => rmSync(cwd, { recursive: true }));
  const getPath = (name: string) => join(cwd, name);
  const writeText = (name: string, text: string) => {
    mkdirSync(dirname(getPath(name)), { recursive: true });
    writeFileSync(getPath(name), text);
  };
  for (const [name, text] of Object.entries({ "package.json": '{ "type": "module" }', ...files }))
    writeText(name, text);
  mkdirSync(getPath("node_modules"));
  symlinkSync(ROOT, getPath("node_modules/ics-rpc"), "junction");
  const runNode = (...args: string[]) =>
    spawnSync(process.execPath, args, { cwd, encoding: "utf8", timeout: 50_000 });
  return {
    getPath,
    writeText,
    runNode,
    readText: (name: string) => readFileSync(getPath(name), "utf8"),
    listFiles: () =>
      readdirSync(cwd)
        .filter((name) => !["node_modules", "package.json"].includes(name))
        .sort(),
    runIcsgen: (...args: string[]) => runNode(ICSGEN, ...args),
    spawnNode(...args: string[]) {
      const child = spawn(process.execPath, args, { cwd });
      onTestFinished(() => void child.kill("SIGKILL"));
      return child;
    },
  };
}
