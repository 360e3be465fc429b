import { join } from "node:path";
import manifest from "../../package.json" with { type: "json" };

const getBinPath = (name: keyof typeof manifest.bin): string =>
  join(import.meta.dirname, "../..", manifest.bin[name]);

export const ICSGEN = getBinPath("icsgen");
export const ICSCTL = getBinPath("icsctl");

export interface Row {
  readonly name: string;
  /** A program and its arguments, run in the directory that `prepareInputs` populated. */
  readonly command: readonly string[];
  /** The file to pipe to standard input. */
  readonly input?: string;
  /** True if the command runs until killed. The measurement ends when it prints its listen address. */
  readonly isServer?: boolean;
}

const createNodeCommand = (...args: string[]): string[] => [process.execPath, ...args];
const createIcsctlCommand = (line: string): string[] => createNodeCommand(ICSCTL, ...line.split(" "));

export const BARE_NODE: Row = { name: "node -e 0", command: createNodeCommand("-e", "0") };
export const IMPORT_PACKAGE: Row = { name: 'import "ics-rpc"', command: createNodeCommand("import.mjs") };

/** `ics` and `tcp` are the addresses of the node that `prepareInputs` started. */
export function createRows([ics, tcp]: readonly string[]): Row[] {
  const listen = "--listen ics://127.0.0.1:0";
  return [
    IMPORT_PACKAGE,
    // rpcgen writes a header, XDR routines, and client and server stubs: the equivalent of one icsgen module.
    { name: "rpcgen", command: ["sh", "-c", "rm -f input.h input_*.c && exec rpcgen input.x"] },
    { name: "icsgen", command: createNodeCommand(ICSGEN, "input.x") },
    { name: "icsgen --check", command: createNodeCommand(ICSGEN, "--check", "input.x", "-o", "module.mjs") },
    { name: "icsctl stat", command: createIcsctlCommand(`stat ${ics}`) },
    { name: "icsctl info", command: createIcsctlCommand(`info ${tcp}`) },
    { name: "icsctl call", command: createIcsctlCommand(`call ${ics} ECHO`), input: "value.json" },
    {
      name: "icsctl call --idl",
      command: createIcsctlCommand(`call ${tcp} ECHO --idl input.x`),
      input: "value.json",
    },
    { name: "icsctl describe", command: createIcsctlCommand("describe --idl input.x") },
    {
      name: "icsctl decode",
      command: createIcsctlCommand("decode items value.bin --format raw --idl input.x"),
    },
    {
      name: "icsctl encode",
      command: createIcsctlCommand("encode items value.json --format raw --idl input.x"),
    },
    { name: "icsctl breaking", command: createIcsctlCommand("breaking input.x --against input.x") },
    { name: "icsctl wirecheck --help", command: createIcsctlCommand("wirecheck --help") },
    {
      name: "icsctl gateway",
      command: createIcsctlCommand(`gateway ${listen} --to ${tcp} --idl input.x`),
      isServer: true,
    },
    { name: "icsctl serve", command: createIcsctlCommand(`serve handlers.mjs ${listen}`), isServer: true },
  ];
}
