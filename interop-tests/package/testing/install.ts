import { execFile } from "node:child_process";
import { cpSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";

export const root = join(import.meta.dirname, "../../..");
export const readPage = (path: string) => readFileSync(join(root, path), "utf8").replaceAll("\r\n", "\n");

export async function runProgram(cwd: string, program: string, ...args: string[]) {
  const { stdout } = await promisify(execFile)(program, args, { cwd }).catch((error) => {
    throw new Error(`${error.message}\n${error.stdout}`);
  });
  return stdout;
}

/** Writes each code block of `page` that follows a file name into `directory`. */
export function writeExampleFiles(directory: string, page: string) {
  for (const [, name, text] of page.matchAll(/^`([\w.]+)`:\n\n```\w+\n(.*?)^```/gms)) {
    writeFileSync(join(directory, name), text);
  }
}

/** Packs the project, and installs the tarball in a new application, `directory`/app. */
export async function installPackage(directory: string) {
  // `npm pack` rebuilds dist/, which other tests are reading, so pack a copy.
  const copy = join(directory, "copy");
  const packed = ["src", "xdr", "idl", "docs", "package.json", "tsconfig.json", "tsconfig.build.json"];
  for (const name of [...packed, "rolldown.config.ts", "README.md", "LICENSE"]) {
    cpSync(join(root, name), join(copy, name), { recursive: true });
  }
  symlinkSync(join(root, "node_modules"), join(copy, "node_modules"));
  const tarball = (await runProgram(copy, "npm", "pack", "--silent")).trim().split("\n").at(-1) as string;

  const app = join(directory, "app");
  mkdirSync(app);
  writeFileSync(join(app, "package.json"), '{ "type": "module" }');
  await runProgram(app, "npm", "install", "--prefer-offline", "--no-audit", "--no-fund", join(copy, tarball));
}
