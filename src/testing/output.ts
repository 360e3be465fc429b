/** Reads the output of child processes. */
import type { ChildProcessWithoutNullStreams } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import type { Readable } from "node:stream";
import { text } from "node:stream/consumers";

export interface ProcessResult {
  readonly status: number | null;
  readonly stdout: string;
  readonly stderr: string;
}

/** Writes `input` to the standard input of `child`, and waits for it to exit. */
export async function waitForProcess(
  child: ChildProcessWithoutNullStreams,
  input: string | Uint8Array,
): Promise<ProcessResult> {
  // The child may exit without reading its input, which causes EPIPE.
  child.stdin.on("error", () => {}).end(input);
  const [stdout, stderr, [status]] = await Promise.all([
    text(child.stdout),
    text(child.stderr),
    once(child, "close"),
  ]);
  return { status, stdout, stderr };
}

/**
 * Returns a function that reads the next line of standard output. At end of file it rejects with `stderr`.
 */
export function createLineReader(
  child: { stdout: Readable; spawnargs: string[] },
  stderr?: Promise<string>,
): () => Promise<string> {
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
  return async () => {
    const { done, value } = await lines.next();
    if (done)
      throw new Error(
        `${child.spawnargs.join(" ")} ended: ${(await stderr) ?? "unexpected end of standard output"}`,
      );
    return value;
  };
}
