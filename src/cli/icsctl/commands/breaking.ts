import { Command } from "commander";
import { escapeControlCharacters } from "../../../util/text.ts";
import { addPreprocessorOptions, type IdlFlags, loadIdl } from "../../common/idl-options.ts";
import { runCheck } from "../../common/run-program.ts";

interface Flags extends IdlFlags {
  readonly against: string[];
}

async function isCompatible(files: string[], flags: Flags): Promise<boolean> {
  const { findBreakingChanges } = await import("../../../../idl/breaking/index.ts");
  const { formatLocation } = await import("../../../../idl/diagnostics.ts");
  const newSchema = await loadIdl(files, flags);
  const baseline = await loadIdl(flags.against, flags);
  // A command that failed inside <(...) leaves an empty pipe, and must not pass the check.
  if (baseline.constants.length + baseline.types.length + baseline.programs.length === 0) {
    throw new Error(`--against ${flags.against.join(" ")}: the baseline has no definitions`);
  }
  const { findings, unmatched } = findBreakingChanges(baseline, newSchema);
  for (const { location, rule, message } of findings) {
    console.log(escapeControlCharacters(`${formatLocation(location)}: ${rule}: ${message}`));
  }
  for (const { location, name } of unmatched) {
    console.error(
      escapeControlCharacters(
        `${formatLocation(location)}: note: ${name} has no counterpart to compare with`,
      ),
    );
  }
  console.error(`${findings.length || "no"} breaking change${findings.length === 1 ? "" : "s"}`);
  return findings.length === 0;
}

export const breakingCommand: Command = addPreprocessorOptions(
  new Command("breaking")
    .description("list the changes to .x files that break wire compatibility")
    .usage("<new...> --against <old...> [options]")
    .argument("<new...>", "the current .x and .svc files")
    .requiredOption("--against <old...>", "the files that deployed peers were built from"),
)
  .addHelpText(
    "after",
    "\nExit status: 0 for no findings, 1 for findings, 2 for failure." +
      "\n\nExample:\n  icsctl breaking calc.x calc.svc --against v1/calc.x v1/calc.svc",
  )
  .action((files: string[], flags: Flags) => runCheck(() => isCompatible(files, flags)));
