import { Command } from "commander";
import { addRequiredIdlOptions } from "../../common/idl-options.ts";
import {
  appendOptionValue,
  parseNonNegativeInteger,
  parsePositiveInteger,
} from "../../common/option-parsers.ts";
import { runCheck } from "../../common/run-program.ts";
import { addAuthOptions } from "../node/call-flags.ts";
import type { CompareFlags } from "../replay/compare.ts";
import { addCheckOptions } from "../replay/options.ts";

async function runCompare(oldAddress: string, newAddress: string, flags: CompareFlags): Promise<boolean> {
  const { compareServers } = await import("../replay/compare.ts");
  const { checkJunitPath, runWithReport } = await import("../replay/report.ts");
  await checkJunitPath(flags.junit, flags.idl);
  return runWithReport("icsctl compare", flags.junit, (report) =>
    compareServers(oldAddress, newAddress, flags, report),
  );
}

const command = addRequiredIdlOptions(
  new Command("compare")
    .description("call two servers with the same generated arguments, and compare their replies")
    .argument("<old>", "the address of the server whose replies are expected")
    .argument("<new>", "the address of the server under test"),
)
  .requiredOption(
    "--procedure <name>",
    "PROCEDURE or VERSION.PROCEDURE to call (repeatable)",
    appendOptionValue,
  )
  .option("--seed <number>", "the seed of the random values", parsePositiveInteger, 1)
  .option("--values <count>", "the number of random values per procedure", parseNonNegativeInteger, 1000);

export const compareCommand: Command = addAuthOptions(addCheckOptions(command))
  .addHelpText(
    "after",
    "\nExample:\n  icsctl compare tcp://127.0.0.1:4000 tcp://127.0.0.1:4001 --idl calc.x --procedure ADD",
  )
  .action((oldAddress: string, newAddress: string, flags: CompareFlags) =>
    runCheck(() => runCompare(oldAddress, newAddress, flags)),
  );
