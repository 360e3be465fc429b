import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { onTestFinished } from "vitest";
import { createLineReader, waitForProcess } from "../../testing/output.ts";

export const ICSCTL = join(import.meta.dirname, "../../../dist/src/cli/icsctl.js");

interface RunOptions {
  input?: string | Uint8Array;
  env?: Record<string, string>;
}

/** Runs the built `icsctl` until it exits, and returns its exit status and output. */
export function runIcsctl(args: string[], { input = "", env }: RunOptions = {}) {
  return waitForProcess(
    spawn(process.execPath, [ICSCTL, ...args], { env: { ...process.env, ...env } }),
    input,
  );
}

/** Starts the built `icsctl`. The process is killed when the test ends. */
export function startIcsctl(args: string[], { env }: RunOptions = {}) {
  const child = spawn(process.execPath, [ICSCTL, ...args], { env: { ...process.env, ...env } });
  onTestFinished(() => void child.kill("SIGKILL"));
  const stderr = text(child.stderr);
  return { child, nextLine: createLineReader(child, stderr), stderr, exited: once(child, "close") };
}

/** Creates a file that is removed when the test ends, and returns its path. */
export function createTempFile(name: string, content: string | Uint8Array) {
  const directory = mkdtempSync(join(tmpdir(), "ics-"));
  onTestFinished(() => rmSync(directory, { recursive: true }));
  writeFileSync(join(directory, name), content);
  return join(directory, name);
}
