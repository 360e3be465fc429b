import { once } from "node:events";
import { Command } from "commander";
import { addRequiredIdlOptions, type IdlFlags } from "../../common/idl-options.ts";
import { escapeLines } from "../../common/run-program.ts";
import { type ByteFormat, createFormatOption, parseBytes } from "../format/byte-formats.ts";
import { readInput } from "../format/read-input.ts";

interface Flags extends IdlFlags {
  readonly format: ByteFormat;
  readonly explain?: boolean;
}

const BATCH_CHARS = 65_536;

/**
 * Writes `lines` to standard output in batches, with back-pressure. Flushes the last batch even if `lines`
 * throws.
 */
async function printLines(lines: Iterable<string>): Promise<void> {
  let batch = "";
  try {
    for (const line of lines) {
      batch += line;
      if (batch.length < BATCH_CHARS) continue;
      if (!process.stdout.write(batch)) await once(process.stdout, "drain");
      batch = "";
    }
  } finally {
    process.stdout.write(batch);
  }
}

async function decodeInput(name: string, file: string, flags: Flags): Promise<void> {
  const { loadNamedType } = await import("../schema/load-module.ts");
  const namedType = await loadNamedType(name, flags);
  const input = await readInput(file);
  const bytes = parseBytes(input, flags.format);
  try {
    if (flags.explain)
      await printLines((await import("../format/explain.ts")).explainBytes(namedType, bytes));
    else console.log("%s", escapeLines(namedType.json.stringify(namedType.xdr.decode(bytes), 2)));
  } catch (error) {
    const isText = flags.format === "raw" && /^[\s!-~]+$/.test(input.toString("utf8", 0, 64));
    if (!isText || !(error instanceof Error)) throw error;
    throw new Error(`${error.message}\nThe input looks like text: try --format hex or --format base64.`);
  }
}

export const decodeCommand: Command = addRequiredIdlOptions(
  new Command("decode")
    .description("decode the XDR bytes of a type to JSON")
    .argument("<type>", "a type defined in the --idl files")
    .argument("[file]", "the bytes, or - for standard input", "-"),
)
  .addOption(createFormatOption())
  .option("--explain", "print each field with its offset and bytes, up to the first decode error")
  .addHelpText(
    "after",
    `
Examples:
  icsctl decode --idl nfs4.x COMPOUND4args request.bin
  echo 00000007 00000001 | icsctl decode --idl calc.x quotient --format hex --explain`,
  )
  .action(decodeInput);
