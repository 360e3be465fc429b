import { createRequire } from "node:module";
import type { Command } from "commander";
import { escapeControlCharacters, getErrorMessage } from "../../util/text.ts";

const { version } = createRequire(import.meta.url)("ics-rpc/package.json") as { version: string };

const EXIT_FINDINGS = 1;
const EXIT_CHECK_FAILED = 2;
const EXIT_USAGE_ERROR = 2;

/** A usage error that the command-line parser cannot detect. Its exit status is 2. */
export class UsageError extends Error {}

/** Runs `action`, and converts the library's argument errors (`TypeError`, `RangeError`) to a `UsageError`. */
export async function runWithUsageErrors<Result>(action: () => Result | Promise<Result>): Promise<Result> {
  try {
    return await action();
  } catch (error) {
    if (!(error instanceof TypeError || error instanceof RangeError)) throw error;
    throw new UsageError(error.message, { cause: error });
  }
}

/** Sets the exit status from `check`: 0 if it resolves to true, 1 if to false, and 2 if it throws. */
export async function runCheck(check: () => Promise<boolean>): Promise<void> {
  process.exitCode = EXIT_CHECK_FAILED;
  process.exitCode = (await check()) ? 0 : EXIT_FINDINGS;
}

/** Escapes control characters other than line feeds. If `text` is JSON, the result is equivalent JSON. */
export function escapeLines(text: string): string {
  return text.replace(/[^\n]+/g, escapeControlCharacters);
}

/**
 * An unset shell variable expands to an empty value, which must not disable an option such as `--secret-
 * file`.
 */
function rejectEmptyValues(command: Command): void {
  for (const option of command.options) {
    // AUTH_SYS permits an empty machine name.
    if (option.long === "--machine") continue;
    if ([command.getOptionValue(option.attributeName())].flat().includes("")) {
      command.error(`error: option '${option.flags}' has an empty value`);
    }
  }
}

/**
 * Parses and runs the command line. Prints any error to standard error, with exit status 1, or 2 for a
 * `UsageError`.
 */
export async function runProgram(program: Command): Promise<void> {
  program.version(version);
  for (const command of [program, ...program.commands]) {
    const name = command.parent ? `${program.name()} ${command.name()}` : command.name();
    command.showHelpAfterError(`Run '${name} --help' for usage.`);
    command.exitOverride(({ exitCode }) => process.exit(exitCode === 0 ? 0 : EXIT_USAGE_ERROR));
  }
  program.hook("preAction", (_program, command) => rejectEmptyValues(command));
  // EPIPE is not a failure: a consumer such as `head` may close the pipe at any time.
  process.stdout.on("error", (error: NodeJS.ErrnoException) => {
    if (error.code !== "EPIPE") console.error(`${program.name()}: ${error.message}`);
    process.exit(error.code === "EPIPE" ? undefined : 1);
  });
  try {
    await program.parseAsync();
  } catch (error) {
    console.error("%s", escapeLines(`${program.name()}: ${getErrorMessage(error)}`));
    process.exitCode ??= error instanceof UsageError ? EXIT_USAGE_ERROR : 1;
  }
}
