import { execFile, spawn } from "node:child_process";
import { cpSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { onTestFinished } from "vitest";
import { runTool, TIRPC_INCLUDE } from "../../../src/cli/icsctl/wirecheck/toolchain.ts";
import { createLineReader } from "../../../src/testing/output.ts";
import { KDC, SERVICE } from "../../testing/kdc.ts";
import { type Requirements, RPCGEN } from "../../testing/peers.ts";

export const GSS_PEERS: Requirements = { ...KDC, ...RPCGEN, "/usr/include/gssapi/gssapi.h": "libkrb5-dev" };
export const PROTECTIONS = ["authentication", "integrity", "privacy"] as const;

const RPCGEN_OUTPUTS = { "-h": "echo.h", "-c": "xdr.c", "-l": "client-stubs.c", "-m": "server-stubs.c" };

/** Builds `client.c` and `server.c` for `echo.x`. They use the KDC that `startKdc` put in `process.env`. */
export function buildGssPeers() {
  const cwd = mkdtempSync(join(tmpdir(), "ics-gss-"));
  const options = { cwd, purpose: "build the RPCSEC_GSS peers" };
  for (const file of ["echo.x", "client.c", "server.c"])
    cpSync(new URL(`../${file}`, import.meta.url), join(cwd, file));
  for (const [flag, file] of Object.entries(RPCGEN_OUTPUTS))
    runTool("rpcgen", ["-N", flag, "-o", file, "echo.x"], options);
  for (const side of ["client", "server"])
    runTool("cc", [TIRPC_INCLUDE, "-o", side, `${side}.c`, `${side}-stubs.c`, "xdr.c", "-ltirpc"], options);
  return {
    /** Resolves with `{ add, whoami, echo }`, or with `{ context: "failed" }`. */
    async runClient(
      address: string,
      protection: (typeof PROTECTIONS)[number],
      { service = SERVICE, byteCount = 1001 } = {},
    ): Promise<Record<string, string>> {
      const { protocol, port } = new URL(address);
      const args = [protocol.slice(0, -1), port, service, protection, String(byteCount)];
      const { stdout } = await promisify(execFile)(join(cwd, "client"), args, { timeout: 30_000 });
      const lines = stdout.trimEnd().split("\n");
      return Object.fromEntries(lines.map((line) => line.split(": ")));
    },

    /** Starts a server, which is killed when the test ends. */
    async startServer(service = SERVICE) {
      const child = spawn(join(cwd, "server"), [service], { stdio: ["ignore", "pipe", "inherit"] });
      onTestFinished(() => void child.kill());
      const readLine = createLineReader(child);
      return { tcp: await readLine(), udp: await readLine(), child };
    },

    remove: () => rmSync(cwd, { recursive: true }),
  };
}
