// The flags that `replay` and `compare` share.

import type { Command } from "commander";
import type { IdlFlags } from "../../common/idl-options.ts";
import { appendOptionValue, parsePositiveInteger } from "../../common/option-parsers.ts";
import { addSecurityOptions, type SecurityFlags } from "../node/options.ts";

export interface CheckFlags extends IdlFlags, SecurityFlags {
  readonly ignore?: string[];
  readonly junit?: string;
  readonly timeout: number;
}

export function addCheckOptions(command: Command): Command {
  return addSecurityOptions(
    command
      .option(
        "--ignore <type-or-path>",
        "do not compare this type, or a path such as result.entries[*].time (repeatable)",
        appendOptionValue,
      )
      .option("--junit <file>", "also write a JUnit XML report")
      .option("--timeout <ms>", "the timeout of each reply, in milliseconds", parsePositiveInteger, 10_000),
  ).addHelpText("after", "\nExit status: 0 for no difference, 1 for differences, 2 for failure.");
}
