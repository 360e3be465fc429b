import { spawnSync } from "node:child_process";

/** The C program could not be built or run, so the cross-check has no result. */
class ToolchainError extends Error {
  override readonly name = "ToolchainError";
}

/** The include flag for libtirpc's headers on Debian and Fedora. */
export const TIRPC_INCLUDE = "-I/usr/include/tirpc";

const INSTALL_HINT = "On Debian: sudo apt-get install gcc rpcsvc-proto libtirpc-dev";
const MAX_OUTPUT_BYTES = 1024 * 1024 * 1024;
const MAX_QUOTED_LINES = 12;

interface RunOptions {
  /** Completes "cc could not ..." in the error. */
  readonly purpose: string;
  readonly cwd?: string;
  readonly input?: string;
}

/**
 * Runs `program` and returns its standard output. On failure, throws a `ToolchainError` that quotes its
 * standard error.
 */
export function runTool(
  program: string,
  args: readonly string[],
  { purpose, cwd, input }: RunOptions,
): string {
  const { error, status, signal, stdout, stderr } = spawnSync(program, args, {
    cwd,
    input,
    encoding: "utf8",
    maxBuffer: MAX_OUTPUT_BYTES,
  });
  if (status === 0) return stdout;
  if (error && "code" in error && error.code === "ENOENT") {
    throw new ToolchainError(`${program} is not installed. ${INSTALL_HINT}`);
  }
  if (stderr?.includes("rpc/rpc.h: No such file")) {
    throw new ToolchainError(`libtirpc's headers are not installed. ${INSTALL_HINT}`);
  }
  const diagnostics = stderr?.trimEnd() || (error?.message ?? signal ?? `exit status ${status}`);
  const quoted = diagnostics.split("\n").slice(0, MAX_QUOTED_LINES);
  throw new ToolchainError([`${program} could not ${purpose}:`, ...quoted].join("\n  "));
}
