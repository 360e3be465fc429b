import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { isFromSource, type Schema, type TypeDefinition } from "../../../../idl/schema.ts";
import { createRpcgenSource, type Unit } from "./rpcgen-source.ts";
import { runTool, TIRPC_INCLUDE } from "./toolchain.ts";

/** An executable in a temporary directory. Disposing of it removes the directory. */
export interface CProgram extends Disposable {
  readonly path: string;
}

interface BuildOptions {
  /** C source with a `main`. It may include `unit.h`, which is rpcgen's header, and `codecs.h`. */
  readonly main: string;
  /** Additional `cc` flags. Default: none. */
  readonly cFlags?: readonly string[];
}

const CODECS_H = `#include <rpc/rpc.h>
struct codec { const char *name; xdrproc_t xdr; size_t size; };
/* Exits if the unit has no such type. */
const struct codec *find_codec(const char *name);
`;

/** Returns the types for which rpcgen generates an XDR routine. */
export function listCTypes(schema: Schema): TypeDefinition[] {
  return schema.types.filter((type) => type.kind !== "extern" && isFromSource(type));
}

/** Builds `main` against libtirpc and the code that rpcgen generates for `unit`. */
export function buildCProgram(unit: Unit, schema: Schema, { main, cFlags = [] }: BuildOptions): CProgram {
  const { text, toCName } = createRpcgenSource(unit, schema);
  const cwd = mkdtempSync(join(tmpdir(), "ics-wirecheck-"));
  const removeDirectory = (): void => rmSync(cwd, { recursive: true, force: true });
  try {
    const sources = {
      "unit.x": text,
      "codecs.h": CODECS_H,
      "codecs.c": emitCodecTable(listCTypes(schema), toCName),
      "main.c": main,
    };
    for (const [name, source] of Object.entries(sources)) writeFileSync(join(cwd, name), source);
    const rpcgenOptions = { cwd, purpose: "compile the source (shown here after preprocessing)" };
    runTool("rpcgen", ["-N", "-h", "-o", "unit.h", "unit.x"], rpcgenOptions);
    runTool("rpcgen", ["-N", "-c", "-o", "unit.c", "unit.x"], rpcgenOptions);
    runTool("cc", ["-w", ...cFlags, TIRPC_INCLUDE, "-o", "main", "unit.c", "codecs.c", "main.c", "-ltirpc"], {
      cwd,
      purpose: "build the C code that rpcgen generated",
    });
  } catch (error) {
    removeDirectory();
    throw error;
  }
  return { path: join(cwd, "main"), [Symbol.dispose]: removeDirectory };
}

function emitCodecTable(types: readonly TypeDefinition[], toCName: (name: string) => string): string {
  const rows = types.map(
    ({ name }) => `  {"${name}", (xdrproc_t)xdr_${toCName(name)}, sizeof(${toCName(name)})},`,
  );
  // The builtins need no header, whose names might collide with the unit's.
  return `#include "codecs.h"
#include "unit.h"
static const struct codec codec_table[] = {
${rows.join("\n")}
  {0}
};
const struct codec *find_codec(const char *requested_name) {
  for (int i = 0; codec_table[i].name; i++)
    if (__builtin_strcmp(codec_table[i].name, requested_name) == 0) return &codec_table[i];
  __builtin_exit(2);
}
`;
}
