import { Command } from "commander";
import { addPreprocessorOptions, type IdlFlags, loadIdl } from "../../common/idl-options.ts";
import { parsePositiveInteger } from "../../common/option-parsers.ts";
import { runWithRegularFiles } from "../../common/piped-sources.ts";
import { escapeLines, runCheck } from "../../common/run-program.ts";

export interface WirecheckFlags extends IdlFlags {
  readonly seed: number;
  readonly values: number;
}

export function addWirecheckOptions(command: Command): Command {
  return addPreprocessorOptions(command)
    .description("round-trip random values between icsgen's codecs and rpcgen's C routines")
    .option("--seed <number>", "the seed of the random values", parsePositiveInteger, 1)
    .option("--values <count>", "the number of values per type", parsePositiveInteger, 100);
}

/** Cross-checks `files` as one unit, prints the report, and returns whether every value round-tripped. */
export async function runWirecheck(files: readonly string[], flags: WirecheckFlags): Promise<boolean> {
  const { runCrossCheck: crossCheck } = await import("../wirecheck/cross-check.ts");
  const { listMismatches: disagreements, formatCrossCheck } = await import("../wirecheck/report.ts");
  const { define: defines, undefine: undefines, include: includeDirs, seed, values: valuesPerType } = flags;
  const schema = await loadIdl(files, flags);
  const check = await runWithRegularFiles(files, (paths) =>
    crossCheck({ files: paths, defines, undefines, includeDirs }, schema, { seed, valuesPerType }),
  );
  console.log(escapeLines(formatCrossCheck(check)));
  if (check.roundTrips.length === 0) throw new Error(`${files.join(", ")}: there is no type to check`);
  return disagreements(check).length === 0;
}

export const wirecheckCommand: Command = addWirecheckOptions(new Command("wirecheck"))
  .argument("<file...>", "the .x and .svc files of one icsgen command line")
  .addHelpText(
    "after",
    "\nExit status: 0 if every value round-tripped, 1 if a type differs, 2 for failure." +
      "\n\nExample:\n  icsctl wirecheck calc.x --seed 7 --values 500",
  )
  .action((files: string[], flags: WirecheckFlags) => runCheck(() => runWirecheck(files, flags)));
