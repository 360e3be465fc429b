import { Command } from "commander";
import { addRequiredIdlOptions, type IdlFlags } from "../../common/idl-options.ts";
import { type ByteFormat, createFormatOption, formatBytes } from "../format/byte-formats.ts";
import { decodeUtf8, readInput } from "../format/read-input.ts";

interface Flags extends IdlFlags {
  readonly format: ByteFormat;
}

async function encodeInput(name: string, file: string, flags: Flags, command: Command): Promise<void> {
  if (flags.format === "raw" && process.stdout.isTTY) {
    command.error(
      "error: cannot write --format raw to a terminal: redirect standard output, or pass --format hex",
    );
  }
  const { loadNamedType } = await import("../schema/load-module.ts");
  const { xdr, json } = await loadNamedType(name, flags);
  const value = json.parse(decodeUtf8(await readInput(file)));
  process.stdout.write(formatBytes(xdr.encode(value), flags.format));
}

export const encodeCommand: Command = addRequiredIdlOptions(
  new Command("encode")
    .description("encode JSON as the XDR bytes of a type")
    .argument("<type>", "a type defined in the --idl files")
    .argument("[file]", "the JSON, or - for standard input", "-"),
)
  .addOption(createFormatOption())
  .addHelpText(
    "after",
    `
Example:
  echo '{ "whole": 7, "remainder": 1 }' | icsctl encode --idl calc.x quotient --format hex`,
  )
  .action(encodeInput);
