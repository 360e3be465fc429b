import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { onTestFinished } from "vitest";

const CHILD = join(import.meta.dirname, "child.ts");

/** Spawns this directory's `child.ts` with `role`. Standard input and output are piped to the test. */
export function startRole(role: string, address = "") {
  const child = spawn(process.execPath, [CHILD, role, address], {
    stdio: ["pipe", "pipe", "inherit"],
  });
  onTestFinished(() => void child.kill("SIGKILL"));
  return {
    child,
    exitCode: once(child, "exit").then(([code]) => code),
    readOutput: async () => JSON.parse((await once(createInterface(child.stdout), "line"))[0]),
  };
}
