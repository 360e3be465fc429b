import { execFileSync } from "node:child_process";
import { mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { createNode, type Node, servePortmapper } from "ics-rpc";
import { ICSGEN } from "./rows.ts";

const PROGRAM = 0x2000_0000;

interface Size {
  readonly name: string;
  /** The number of definition groups (an enum, a struct, a union and a procedure) and of rpcbind programs. */
  readonly groupCount: number;
  /** The number of structs in the value that is sent, encoded or decoded. */
  readonly itemCount: number;
  /** Limits `--rounds`, to bound the duration of the suite. */
  readonly maxRounds: number;
}

export const SIZES: readonly Size[] = [
  { name: "small", groupCount: 1, itemCount: 1, maxRounds: Infinity },
  { name: "large", groupCount: 300, itemCount: 10_000, maxRounds: 2 },
];

/** Generates `.x` source with `4 * groupCount + 4` lines. */
export function generateIdl(groupCount: number): string {
  const repeatForGroups = (renderGroup: (i: number) => string): string =>
    Array.from({ length: groupCount }, (_, i) => renderGroup(i)).join("\n");
  const types = repeatForGroups(
    (i) => `enum kind${i} { PLAIN${i} = 0, SPECIAL${i} = 1 };
struct item${i} { unsigned id; int size; string name<255>; bool hidden; };
union found${i} switch (kind${i} kind) { case PLAIN${i}: item${i} item; default: void; };`,
  );
  return `${types}
typedef item0 items<>;
program BENCH { version BENCH_V1 {
items ECHO(items) = 1;
${repeatForGroups((i) => `found${i} FIND${i}(item${i}) = ${i + 2};`)}
} = 1; } = ${PROGRAM};\n`;
}

const HANDLERS = `import { BENCH_V1 } from "./module.mjs";
export default (node) => node.serve(BENCH_V1, { ECHO: (items) => items });\n`;

/** Writes the input files to `directory`, and starts a node that serves `BENCH_V1` and the portmapper. */
export async function prepareInputs(directory: string, size: Size): Promise<Node> {
  const resolvePath = (name: string): string => join(directory, name);
  mkdirSync(resolvePath("node_modules"), { recursive: true });
  symlinkSync(join(import.meta.dirname, "../.."), resolvePath("node_modules/ics-rpc"), "junction");
  writeFileSync(resolvePath("input.x"), generateIdl(size.groupCount));
  writeFileSync(resolvePath("handlers.mjs"), HANDLERS);
  writeFileSync(resolvePath("import.mjs"), 'import "ics-rpc";\n');
  execFileSync(process.execPath, [ICSGEN, "input.x", "-o", "module.mjs"], { cwd: directory });
  const { BENCH_V1, xdr_items } = await import(pathToFileURL(resolvePath("module.mjs")).href);
  const items = Array.from({ length: size.itemCount }, (_, id) => ({
    id,
    size: 4096,
    name: `file-${id}`,
    hidden: false,
  }));
  writeFileSync(resolvePath("value.json"), JSON.stringify(items));
  writeFileSync(resolvePath("value.bin"), xdr_items.encode(items));

  const node = await createNode({ listen: ["ics://127.0.0.1:0", "tcp://127.0.0.1:0"] });
  node.serve(BENCH_V1, { ECHO: (...[value]: unknown[]) => value });
  servePortmapper(node);
  return node;
}

/** Registers `groupCount` programs with `portmapper`. Closing the returned node unregisters them. */
export async function registerPrograms(portmapper: string, { groupCount }: Size): Promise<Node> {
  const node = await createNode({
    listen: ["tcp://127.0.0.1:0"],
    rpcbindPort: Number(new URL(portmapper).port),
  });
  await node.register(
    ...Array.from({ length: groupCount }, (_, i) => ({ program: PROGRAM + i, version: 1 })),
  );
  return node;
}
