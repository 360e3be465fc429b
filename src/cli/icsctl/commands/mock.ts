import { Command, Option } from "commander";
import { addRequiredIdlOptions, type IdlFlags, loadIdl } from "../../common/idl-options.ts";
import { parseNonNegativeInteger } from "../../common/option-parsers.ts";
import { checkTlsFlagsUsed } from "../node/check-flags.ts";
import { addServerOptions, runServer, type ServerFlags } from "../node/run-server.ts";

interface Flags extends ServerFlags, IdlFlags {
  readonly recording?: string;
  readonly seed: number;
}

export const mockCommand: Command = addServerOptions(
  addRequiredIdlOptions(
    new Command("mock").description(
      "serve a .x file from a recording or with generated values, until SIGTERM",
    ),
  )
    .option(
      "--recording <file>",
      "reply as in this recording, and reject other calls ('-' for standard input)",
    )
    .addOption(
      new Option("--seed <number>", "the seed of the generated results")
        .argParser(parseNonNegativeInteger)
        .default(0)
        .conflicts("recording"),
    ),
)
  .addHelpText(
    "after",
    `
Examples:
  icsctl mock --idl calc.x --listen tcp://127.0.0.1:7002
  icsctl mock --idl calc.x --listen tcp://127.0.0.1:7002 --recording calls.jsonl`,
  )
  .action(async (flags: Flags) => {
    const schema = await loadIdl(flags.idl ?? [], flags);
    if (schema.programs.length === 0) throw new Error(`no program is defined in ${flags.idl?.join(", ")}`);
    const addServices = flags.recording
      ? await (await import("../mock/recorded-mock.ts")).loadRecordedMock(schema, flags.recording)
      : await (await import("../mock/seeded-mock.ts")).loadSeededMock(schema, flags.seed);
    checkTlsFlagsUsed(flags, flags.listen ?? ["ics://"]);
    await runServer(flags, {}, addServices);
  });
