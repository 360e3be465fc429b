import { statSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { CompileError, getFileErrorReason } from "../../../idl/index.ts";
import { readSource } from "../../../idl/preprocess/files.ts";
import { isUpToDate, writeOutputs } from "../../build/output-files.ts";
import { escapeControlCharacters } from "../../util/text.ts";
import { type CompileJob, compileJob, getOutputPath } from "./compile.ts";

const POLL_INTERVAL_MS = 100;

/**
 * Compiles `job`, and recompiles whenever a path that the compiler read or tried to read changes. Polls each
 * path, since `fs.watch` does not follow a replaced file and cannot watch a directory that does not exist yet.
 */
export async function watchSources(job: CompileJob): Promise<never> {
  const readFile = job.read ?? readSource;
  for (;;) {
    const fingerprints = new Map<string, string>();
    const read = (path: string): string => {
      if (!fingerprints.has(path)) fingerprints.set(path, getFingerprint(path));
      return readFile(path);
    };
    rebuildOutputs({ ...job, read });
    await waitForStableChange(fingerprints);
  }
}

function rebuildOutputs(job: CompileJob): void {
  try {
    const outputs = compileJob(job);
    // Rewriting an unchanged output would trigger other file watchers.
    writeOutputs(outputs.filter((output) => !isUpToDate(output)));
    console.error("%s is up to date. Watching for changes.", escapeControlCharacters(getOutputPath(job)));
  } catch (error) {
    if (!(error instanceof CompileError)) throw error;
    console.error("%s\nNothing was written. Watching for changes.", error.message);
  }
}

/**
 * Waits until the files have changed and are then stable for one poll, since an editor may save in several
 * writes.
 */
async function waitForStableChange(fingerprints: ReadonlyMap<string, string>): Promise<void> {
  const compiled = [...fingerprints.values()].join();
  for (let previous = compiled; ;) {
    await sleep(POLL_INTERVAL_MS);
    const current = [...fingerprints.keys()].map(getFingerprint).join();
    if (current === previous && current !== compiled) return;
    previous = current;
  }
}

function getFingerprint(path: string): string {
  try {
    const { ino, size, mtimeMs, ctimeMs } = statSync(path);
    return `${ino} ${size} ${mtimeMs} ${ctimeMs}`;
  } catch (error) {
    return getFileErrorReason(error);
  }
}
