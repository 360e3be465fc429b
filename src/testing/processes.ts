import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { createLineReader } from "./output.ts";

const CHILD = join(import.meta.dirname, "child.ts");

/** Spawns `child.ts` with `role`. The process is killed when the test ends. */
export function startChild(role: string, address: string) {
  const child = spawn(process.execPath, ["--expose-gc", CHILD, role, address], {
    stdio: ["ignore", "pipe", "inherit"],
  });
  onTestFinished(() => void child.kill("SIGKILL"));
  const readLine = createLineReader(child);
  return {
    child,
    exitCode: once(child, "exit").then(([code]) => code),
    readJsonLine: async () => JSON.parse(await readLine()),
  };
}
