import { existsSync } from "node:fs";
import { networkInterfaces } from "node:os";
import { delimiter, resolve } from "node:path";
import { describe, expect, test } from "vitest";

/** A test's external dependencies: maps each program name or absolute file path to its Debian package. */
export type Requirements = Readonly<Record<string, string>>;

export const RPCGEN: Requirements = {
  cc: "gcc",
  rpcgen: "rpcsvc-proto",
  "/usr/include/tirpc/rpc/rpc.h": "libtirpc-dev",
};

function isInstalled(name: string): boolean {
  return (process.env.PATH ?? "").split(delimiter).some((directory) => existsSync(resolve(directory, name)));
}

/** `describe` for conditional tests. If `canRun` is false, they are skipped and `hint` is printed. */
export function describeIf(canRun: boolean, hint: string, name: string, body: () => void): void {
  if (canRun) {
    describe(name, body);
    return;
  }
  test(name, ({ skip }) => {
    // The default reporter shows neither a skip's note nor what a skipped test logs to the console.
    process.stderr.write(`Skipped "${name}". To run it: ${hint}\n`);
    skip(hint);
  });
}

/**
 * `describe` for tests with external `requirements`. If one is missing, the tests are skipped and the install
 * command is printed. With `ICS_REQUIRE_PEERS=1` they fail instead.
 */
export function describeWith(requirements: Requirements, name: string, body: () => void): void {
  const missing = Object.keys(requirements).filter((requirement) => !isInstalled(requirement));
  const packages = new Set(missing.map((requirement) => requirements[requirement]));
  const hint = `sudo apt-get install ${[...packages].join(" ")}`;
  if (missing.length > 0 && process.env.ICS_REQUIRE_PEERS === "1") {
    test(name, () => expect.fail(`${missing.join(", ")} not found: ${hint}`));
  } else {
    describeIf(missing.length === 0, hint, name, body);
  }
}

/** `describe` for tests on `::1`, which many containers lack. */
export function describeWithIpv6(name: string, body: () => void): void {
  const addresses = Object.values(networkInterfaces()).flat();
  describeIf(
    addresses.some((each) => each?.address === "::1"),
    "enable IPv6 on the loopback interface",
    name,
    body,
  );
}
