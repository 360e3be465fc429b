import { mkdtempDisposableSync, readFileSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { runTool } from "./toolchain.ts";

/** A compilation unit: the source files and preprocessor flags of one `icsgen` command line. */
export interface Unit {
  readonly files: readonly string[];
  /** Each is `NAME` or `NAME=VALUE`. */
  readonly defines?: readonly string[];
  readonly undefines?: readonly string[];
  readonly includeDirs?: readonly string[];
}

/**
 * rpcgen has no -E, -U or include path, but -Y selects its `cpp`. This wrapper forwards rpcgen's macros, adds
 * the unit's flags, and saves the output. The wrapper drops -C, which would keep comments.
 */
const CPP_WRAPPER = `#!/bin/sh
for argument; do shift; [ "$argument" = -C ] || set -- "$@" "$argument"; done
exec cc -E -P -w -nostdinc -x c "$@" "@\${0%/*}/flags" -o "\${0%/*}/output"
`;

/** Returns the unit's preprocessed text for rpcgen's header pass and for its XDR pass, in that order. */
export function preprocessWithRpcgen({
  files,
  defines = [],
  undefines = [],
  includeDirs = [],
}: Unit): string[] {
  const flags = [
    // These host macros stay defined, but do not replace a member of the same name with 1.
    ...["linux=linux", "unix=unix", ...defines].map((define) => `-D${define}`),
    ...undefines.map((name) => `-U${name}`),
    ...includeDirs.flatMap((directory) => ["-I", directory]),
    ...files.filter((file) => !/\.svc$/i.test(file)).flatMap((file) => ["-include", file]),
  ];
  using directory = mkdtempDisposableSync(join(tmpdir(), "ics-wirecheck-"));
  const getPath = (name: string): string => join(directory.path, name);
  writeFileSync(getPath("cpp"), CPP_WRAPPER, { mode: 0o700 });
  // In a response file of cc, a backslash escapes any character.
  writeFileSync(getPath("flags"), flags.map((flag) => flag.replace(/[\s"'\\]/g, "\\$&")).join("\n"));
  writeFileSync(getPath("empty.x"), "");
  return ["-h", "-c"].map((passFlag) => {
    runTool("rpcgen", ["-Y", directory.path, passFlag, getPath("empty.x")], {
      purpose: "preprocess the source",
    });
    return readFileSync(getPath("output"), "utf8");
  });
}
