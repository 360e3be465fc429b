import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { type Command, InvalidArgumentError } from "commander";
import type { LoadedSchema, SourceOptions } from "../../../idl/index.ts";
import { appendOptionValue } from "./option-parsers.ts";
import { createSourceReader } from "./piped-sources.ts";

/** The flags that `addPreprocessorOptions` and `addIdlOptions` define. */
export interface IdlFlags {
  readonly idl?: string[];
  readonly define?: string[];
  readonly undefine?: string[];
  readonly include?: string[];
}

function createMatchingParser(pattern: RegExp, expected: string): typeof appendOptionValue {
  return (value, previous) => {
    if (!pattern.test(value)) throw new InvalidArgumentError(`Expected ${expected}.`);
    return appendOptionValue(value, previous);
  };
}

export function addPreprocessorOptions(command: Command): Command {
  return command
    .option(
      "-D, --define <name[=value]>",
      "define a macro",
      createMatchingParser(/^[A-Za-z_]\w*(?:$|[=(])/, "NAME or NAME=VALUE"),
    )
    .option(
      "-U, --undefine <name>",
      "undefine a macro, such as RPC_HDR",
      createMatchingParser(/^[A-Za-z_]\w*$/, "a macro name"),
    )
    .option("-I, --include <directory>", "add a directory to the #include search path", appendOptionValue);
}

export function addIdlOptions(command: Command): Command {
  return addPreprocessorOptions(
    command.option(
      "--idl <file>",
      "a .x or .svc file, or a directory of such files (repeatable)",
      appendOptionValue,
    ),
  );
}

/** Converts the `-D`, `-U` and `-I` flags to compiler options. */
export function toSourceOptions(flags: IdlFlags): SourceOptions {
  return { defines: flags.define, undefines: flags.undefine, includeDirs: flags.include };
}

/** Expands a directory to its `.x` and `.svc` files, non-recursively. Any other path is returned unchanged. */
function listSourceFiles(path: string): string[] {
  if (!statSync(path, { throwIfNoEntry: false })?.isDirectory()) return [path];
  const names = readdirSync(path).filter((name) => /^[^.].*\.(x|svc)$/.test(name));
  if (names.length === 0) throw new Error(`directory '${path}' contains no .x or .svc file`);
  return names.sort().map((name) => join(path, name));
}

/** Parses and checks `files`. Imports the compiler lazily, to keep it out of other commands' startup time. */
export async function loadIdl(files: readonly string[], flags: IdlFlags): Promise<LoadedSchema> {
  const { loadSchema } = await import("../../../idl/index.ts");
  const paths = files.flatMap(listSourceFiles);
  return loadSchema(paths, { ...toSourceOptions(flags), read: await createSourceReader(paths) });
}

/** Like `addIdlOptions`, but makes `--idl` mandatory. */
export function addRequiredIdlOptions(command: Command): Command {
  addIdlOptions(command)
    .options.find((option) => option.long === "--idl")
    ?.makeOptionMandatory();
  return command;
}
