import { expect, test, vi } from "vitest";
import { UsageError } from "../../common/run-program.ts";
import { checkListenOptions, checkTlsFlagsUsed } from "./check-flags.ts";

test("a non-loopback ics:// listen address without a secret, TLS or --insecure is a usage error", () => {
  // The check only parses the address, and opens no socket.
  const checkWildcard = () => checkListenOptions({ listen: ["ics://0.0.0.0"] });
  expect(checkWildcard).toThrow(UsageError);
  expect(checkWildcard).toThrow("not on loopback");
});

test("all three --tls flags get a warning unless an address uses them", () => {
  using printError = vi.spyOn(console, "error").mockReturnValue();
  const flags = { tlsCa: "ca", tlsCert: "cert", tlsKey: "key" };
  for (const scheme of ["tls", "ics"]) checkTlsFlagsUsed(flags, ["tcp://:0", `${scheme}://:0`]);
  expect(printError).not.toHaveBeenCalled();
  checkTlsFlagsUsed(flags, ["tcp://:0"]);
  expect(printError).toHaveBeenCalledExactlyOnceWith(expect.stringContaining("use a tls:// address"));
});
