import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";

/** A child process, in any language, that writes one response line for each request line. */
export interface Worker extends AsyncDisposable {
  sendRequest(request: string): Promise<string>;
  /** Closes the process's standard input, and waits for the process to exit. */
  close(): Promise<void>;
}

export function startWorker(program: string, args: readonly string[]): Worker {
  const child = spawn(program, args, { stdio: ["pipe", "pipe", "inherit"] });
  const closed = once(child, "close");
  const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
  // Ignores EPIPE: `sendRequest` reports a worker that has exited, with its command line.
  child.stdin.on("error", () => {});
  const closeWorker = async (): Promise<void> => {
    child.stdin.end();
    await closed;
  };
  return {
    async sendRequest(request) {
      child.stdin.write(`${request}\n`);
      const { done, value } = await lines.next();
      if (done)
        throw new Error(`worker '${child.spawnargs.join(" ")}' exited without a response to '${request}'`);
      return value;
    },
    close: closeWorker,
    [Symbol.asyncDispose]: closeWorker,
  };
}

/** Returns the command that runs `script` with the Node executable and flags of this process. */
export function createNodeCommand(script: URL, args: readonly string[]): [string, string[]] {
  return [process.execPath, [...process.execArgv, fileURLToPath(script), ...args]];
}

export function startNodeWorker(script: URL, args: readonly string[]): Worker {
  return startWorker(...createNodeCommand(script, args));
}

/** Runs in a worker: prints the result of `handleRequest` for each input line, and exits at end of input. */
export async function serveRequests(handleRequest: (line: string) => unknown): Promise<never> {
  for await (const line of createInterface({ input: process.stdin })) console.log(await handleRequest(line));
  process.exit();
}
