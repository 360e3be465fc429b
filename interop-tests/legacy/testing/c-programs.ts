import { execFile, spawn } from "node:child_process";
import { cpSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { promisify } from "node:util";
import { onTestFinished } from "vitest";
import { runTool, TIRPC_INCLUDE } from "../../../src/cli/icsctl/wirecheck/toolchain.ts";

const RPCGEN_OUTPUTS = { "-h": "legacy.h", "-c": "xdr.c", "-l": "client-stubs.c", "-m": "server-stubs.c" };

/** Builds `client.c` and `server.c` with rpcgen's output for `legacy.x`. */
export function buildCPrograms() {
  const cwd = mkdtempSync(join(tmpdir(), "ics-legacy-"));
  const options = { cwd, purpose: "build the legacy programs" };
  for (const file of ["legacy.x", "client.c", "server.c"]) {
    cpSync(new URL(`../${file}`, import.meta.url), join(cwd, file));
  }
  for (const [flag, file] of Object.entries(RPCGEN_OUTPUTS)) {
    runTool("rpcgen", ["-N", flag, "-o", file, "legacy.x"], options);
  }
  for (const side of ["client", "server"]) {
    runTool("cc", [TIRPC_INCLUDE, "-o", side, `${side}.c`, `${side}-stubs.c`, "xdr.c", "-ltirpc"], options);
  }
  return {
    directory: cwd,

    async runClient(address: string): Promise<Record<string, string>> {
      const { protocol, port } = new URL(address);
      const args = [protocol.slice(0, -1), port];
      const { stdout } = await promisify(execFile)(join(cwd, "client"), args, { timeout: 50_000 });
      const lines = stdout.trimEnd().split("\n");
      return Object.fromEntries(lines.map((line) => line.split(": ")));
    },

    async startServer() {
      const child = spawn(join(cwd, "server"), { stdio: ["ignore", "pipe", "inherit"] });
      onTestFinished(() => void child.kill());
      const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
      return { tcp: (await lines.next()).value, udp: (await lines.next()).value };
    },

    remove: () => rmSync(cwd, { recursive: true }),
  };
}
