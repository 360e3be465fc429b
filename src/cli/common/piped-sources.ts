// Source files on the command line may be pipes. A pipe can be read once, and the compiler may read a file again.

import { mkdirSync, mkdtempDisposableSync, statSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { MAX_FILE_BYTES } from "../../../idl/limits.ts";
import { readBoundedFile } from "../../util/read-file.ts";

/** The first word of a `.svc` file, after any comments. */
const SERVICE_FILE_START = /^(?:\s|\/\*(?:[^*]|\*(?!\/))*\*\/|\/\/.*\n)*(?:service|extern|open|bytes)\s/;

/** The text of each pipe that has been read, by path. */
const pipeTexts = new Map<string, string>();

/** Also true for a descriptor of this process that is a regular file, since a child process cannot open it. */
export function isPipe(path: string): boolean {
  if (/^\/(?:dev\/stdin|(?:dev|proc\/self)\/fd\/\d+)$/.test(path)) return true;
  try {
    const stats = statSync(path);
    return stats.isFIFO() || stats.isSocket();
  } catch {
    // The compiler reports the error when it reads `path`.
    return false;
  }
}

async function readPipes(paths: readonly string[]): Promise<Map<string, string>> {
  const texts = new Map<string, string>();
  for (const path of new Set(paths.filter(isPipe))) {
    const text = pipeTexts.get(path) ?? (await readBoundedFile(path, MAX_FILE_BYTES)).toString();
    pipeTexts.set(path, text);
    texts.set(path, text);
  }
  return texts;
}

/** Returns the compiler's `read` option. Any path that is not a pipe among `paths` must be a regular file. */
export async function createSourceReader(paths: readonly string[]): Promise<(path: string) => string> {
  const { readSource } = await import("../../../idl/preprocess/files.ts");
  const texts = await readPipes(paths);
  return (path) => texts.get(path) ?? readSource(path);
}

/** Runs `action` on `paths` with each pipe replaced by a temporary copy, which other programs can read too. */
export async function runWithRegularFiles<Result>(
  paths: readonly string[],
  action: (paths: readonly string[]) => Promise<Result>,
): Promise<Result> {
  const texts = await readPipes(paths);
  if (texts.size === 0) return action(paths);
  using directory = mkdtempDisposableSync(join(tmpdir(), "ics-sources-"));
  const regularPaths = paths.map((path, index) => {
    const text = texts.get(path);
    if (text === undefined) return path;
    const subdirectory = join(directory.path, String(index));
    mkdirSync(subdirectory);
    const copy = join(subdirectory, basename(path) + (SERVICE_FILE_START.test(text) ? ".svc" : ""));
    writeFileSync(copy, text);
    return copy;
  });
  return await action(regularPaths);
}
