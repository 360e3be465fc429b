import { Command } from "commander";
import { runCheck, runProgram } from "../src/cli/common/run-program.ts";
import {
  addWirecheckOptions,
  runWirecheck,
  type WirecheckFlags,
} from "../src/cli/icsctl/commands/wirecheck.ts";
import { OWN_UNITS } from "./testing/own-units.ts";

// npm runs scripts in the package directory, but file arguments are relative to the user's working directory.
process.chdir(process.env.INIT_CWD ?? ".");

await runProgram(
  addWirecheckOptions(new Command("npm run test:wire --"))
    .argument("[file...]", "the files of one icsgen command line (default: the project's own)")
    .action((files: string[], flags: WirecheckFlags) =>
      runCheck(async () => {
        const results: boolean[] = [];
        for (const unit of files.length > 0 ? [{ files }] : OWN_UNITS) {
          console.log(unit.files.join(" "));
          results.push(await runWirecheck(unit.files, flags));
        }
        return results.every(Boolean);
      }),
    ),
);
