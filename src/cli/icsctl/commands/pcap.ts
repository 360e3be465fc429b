import { Command } from "commander";
import { addIdlOptions, type IdlFlags, loadIdl } from "../../common/idl-options.ts";

interface Flags extends IdlFlags {
  readonly summary?: boolean;
}

async function runPcap(file: string, flags: Flags, command: Command): Promise<void> {
  if (file === "-" && process.stdin.isTTY)
    command.error("error: expected a capture file, or a capture on standard input");
  const { decodeCapture } = await import("../capture/decode-capture.ts");
  const { loadProcedureTable } = await import("../recording/procedure-table.ts");
  const table = await loadProcedureTable(flags.idl && (await loadIdl(flags.idl, flags)));
  await decodeCapture(file, table, flags.summary ?? false);
}

export const pcapCommand: Command = addIdlOptions(
  new Command("pcap")
    .description("print the ONC RPC and ICS calls in a packet capture, as a recording")
    .argument("[file]", "a pcap or pcapng file, which may be gzipped, or - for standard input", "-"),
)
  .option("--summary", "print calls, errors and latency percentiles for each procedure instead")
  .addHelpText(
    "after",
    `
Examples:
  icsctl pcap traffic.pcapng --idl fs.x > calls.jsonl
  tcpdump -i eth0 -U -w - | icsctl pcap --idl fs.x --summary`,
  )
  .action(runPcap);
