import { fork } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import type { ResourceUsage } from "./peer.ts";

const resolveSibling = (name: string): string => join(import.meta.dirname, name);

/** Runs one role of `peer.ts` on the built package, until the test ends. */
export async function startPeerProcess(role: string, ...targets: string[]) {
  const child = fork(resolveSibling("peer.ts"), [role, ...targets], {
    execArgv: ["--expose-gc"],
  });
  onTestFinished(() => void child.kill("SIGKILL"));
  const exitError = once(child, "exit").then(([code]) =>
    Promise.reject(new Error(`the ${role} process exited with status ${code}`)),
  );
  const readMessage = async () => (await Promise.race([once(child, "message"), exitError]))[0];
  const sendRequest = (callCount: number) => {
    child.send(callCount);
    return readMessage();
  };
  const addresses: string[] = await readMessage();
  return {
    role,
    addresses,
    runCalls: sendRequest,
    measureUsage: (): Promise<ResourceUsage> => sendRequest(0),
  };
}
