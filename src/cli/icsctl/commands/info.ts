import { Command } from "commander";
import { escapeControlCharacters } from "../../../util/text.ts";
import { runWithUsageErrors } from "../../common/run-program.ts";
import { formatTable } from "../format/table.ts";

export const infoCommand: Command = new Command("info")
  .description("list the programs that are registered with a host's rpcbind")
  .argument("<host>", "HOST[:PORT], or a tcp://, udp:// or unix:// address (default port: 111)")
  .option("--json", "print one line of JSON")
  .addHelpText("after", "\nExample:\n  icsctl info localhost")
  .action(async (host: string, flags: { readonly json?: boolean }) => {
    const { listPrograms } = await import("../../../rpcbind/listing.ts");
    const programs = await runWithUsageErrors(() => listPrograms(host));
    const header = ["program", "version", "netid", "address", "owner"] as const;
    const rows = programs.map((program) => header.map((field) => program[field]));
    console.log(flags.json ? escapeControlCharacters(JSON.stringify(programs)) : formatTable(header, rows));
  });
