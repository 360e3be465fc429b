import { equal } from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { ICSCTL } from "./commands/rows.ts";
import { createTemporaryDirectory } from "./harness.ts";

/** Starts a server command of `icsctl`, adds its cleanup to `resources`, and returns its TCP address. */
export async function startIcsctlServer(
  command: readonly string[],
  resources: AsyncDisposableStack,
): Promise<string> {
  const cwd = resources.use(createTemporaryDirectory()).path;
  const args = [ICSCTL, ...command, "--listen", "tcp://127.0.0.1:0"];
  const child = spawn(process.execPath, args, { cwd, stdio: ["ignore", "pipe", "inherit"] });
  const closed = once(child, "close");
  resources.defer(async () => {
    child.kill();
    // A gateway that drops calls from its recording exits with 1, and its rate is then not valid.
    equal((await closed)[0], 0);
  });
  for await (const line of createInterface({ input: child.stdout })) return line;
  throw new Error(`icsctl ${command[0]} exited before it printed its address`);
}
