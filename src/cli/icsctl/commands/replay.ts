import { Command } from "commander";
import { addIdlOptions } from "../../common/idl-options.ts";
import { appendOptionValue } from "../../common/option-parsers.ts";
import { runCheck } from "../../common/run-program.ts";
import { addGssOptions } from "../node/gss-flags.ts";
import { addCheckOptions } from "../replay/options.ts";
import type { ReplayFlags } from "../replay/replay.ts";

async function runReplay(path: string, flags: ReplayFlags): Promise<boolean> {
  const { replayRecording } = await import("../replay/replay.ts");
  const { checkJunitPath, runWithReport } = await import("../replay/report.ts");
  await checkJunitPath(flags.junit, [path, ...(flags.idl ?? [])]);
  return runWithReport("icsctl replay", flags.junit, (report) => replayRecording(path, flags, report));
}

export const replayCommand: Command = addGssOptions(
  addCheckOptions(
    addIdlOptions(
      new Command("replay")
        .description("send a recording's calls to a server, and compare each reply with the recorded one")
        .argument("<recording>", "a file from 'icsctl pcap' or --record, or - for standard input")
        .requiredOption("--to <address>", "the server; tcp://host and udp://host use that host's rpcbind"),
    ).option(
      "--map <type>",
      "learn the server's own values of this type, and use them in later calls (repeatable; types with the same representation share values)",
      appendOptionValue,
    ),
  ),
)
  .addHelpText(
    "after",
    "\nExample:\n  icsctl replay calls.jsonl --to tcp://127.0.0.1:4000 --idl fs.x --map fhandle --ignore timestamp",
  )
  .action((path: string, flags: ReplayFlags) => runCheck(() => runReplay(path, flags)));
