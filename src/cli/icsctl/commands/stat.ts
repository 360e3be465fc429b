import { setTimeout as sleep } from "node:timers/promises";
import { Command, Option } from "commander";
import { ICS_MAX_PRIORITY } from "../../../ics/common/channels.ts";
import type { RpcError } from "../../../ics/common/errors.ts";
import type { Stats } from "../../../ics/stats.ts";
import { formatPrometheus } from "../../../inspection/prometheus.ts";
import { escapeControlCharacters } from "../../../util/text.ts";
import { formatTable } from "../format/table.ts";
import { checkNodeAddress } from "../node/check-flags.ts";
import { addSecurityOptions, type SecurityFlags } from "../node/options.ts";
import { runWithNode } from "../node/start-node.ts";

const WATCH_INTERVAL_MS = 1000;

interface Flags extends SecurityFlags {
  readonly server?: boolean;
  readonly client?: boolean;
  readonly global?: boolean;
  readonly json?: boolean;
  readonly prometheus?: boolean;
  readonly watch?: boolean;
}

function selectSections(stats: Partial<Stats>, flags: Flags): Partial<Stats> {
  const { id, uptimeMs, server, client, usage, channels, operations, calls, peers } = stats;
  if (!flags.server && !flags.client && !flags.global) return stats;
  return {
    id,
    uptimeMs,
    ...(flags.server && { server }),
    ...(flags.client && { client }),
    ...(flags.global && { usage, channels, operations, calls, peers }),
  };
}

/** A node of release 0.1 has no USAGE or TRAFFIC procedure. */
function ignoreMissingProcedure(error: RpcError): undefined {
  if (error.code !== "PROC_UNAVAIL") throw error;
}

function formatFieldName(field: string): string {
  return field.replace(/[A-Z]/g, (letter) => ` ${letter.toLowerCase()}`).replace("rpcs", "RPCs");
}

function formatCounters(title: string, values: object | undefined): string[] {
  if (!values) return [];
  const rows = Object.entries(values).map(([field, count]) => [formatFieldName(field), count]);
  return [formatTable([title, "count"], rows)];
}

function formatRecords(rows: readonly object[] | undefined): string[] {
  if (!rows?.length) return [];
  const cells = rows.map((row) =>
    Object.values(row).map((cell) => (typeof cell === "boolean" ? (cell ? "yes" : "no") : cell)),
  );
  return [formatTable(Object.keys(rows[0]).map(formatFieldName), cells)];
}

function summarizeCalls({ errors, totalMs, durations, ...counts }: Stats["calls"][number]): object {
  const { rpcs } = counts;
  const bucket = durations.find(({ count }) => count >= 0.99 * rpcs);
  const bound = bucket ? `<= ${bucket.maxMs}` : `> ${durations.at(-1)?.maxMs}`;
  return {
    ...counts,
    meanMs: rpcs > 0 ? (totalMs / rpcs).toFixed(2) : "-",
    p99Ms: rpcs > 0 ? bound : "-",
    errors: errors.map(({ code, count }) => `${count} ${code}`).join(", "),
  };
}

function formatStats(address: string, stats: Partial<Stats>): string {
  const name = stats.id === null ? address : `node ${stats.id} at ${address}`;
  return [
    `${name}, up for ${Math.round((stats.uptimeMs ?? 0) / 1000)} s`,
    ...formatCounters("server", stats.server),
    ...formatCounters("client", stats.client),
    ...formatCounters("usage", stats.usage),
    ...formatRecords(stats.channels),
    ...formatRecords(stats.operations),
    ...formatRecords(stats.calls?.map(summarizeCalls)),
    ...formatRecords(stats.peers?.map((peer) => ({ ...peer, id: String(peer.id ?? "-") }))),
  ].join("\n\n");
}

export const statCommand: Command = addSecurityOptions(
  new Command("stat")
    .description("show the statistics of an ICS node")
    .argument("<address>", "the node's ics:// address")
    .option("-s, --server", "server handles, daemons and received calls")
    .option("-k, --client", "client handles and sent calls")
    .option("-g, --global", "memory, queues, throttling, peers, and calls, errors and durations by procedure")
    .option("--json", "print one line of JSON")
    .addOption(new Option("--prometheus", "print Prometheus's text format").conflicts("json"))
    .option("--watch", "refresh the statistics every second"),
)
  .addHelpText("after", "\nExample:\n  icsctl stat ics://127.0.0.1:7001 -g --watch")
  .action((address: string, flags: Flags) =>
    runWithNode(flags, async (node) => {
      await checkNodeAddress(node, address);
      const { ICS_NODE } = await import("../../../inspection/inspection.gen.ts");
      // Maximum priority, so that an overloaded node still replies.
      const remote = node.client(ICS_NODE, address, { priority: ICS_MAX_PRIORITY });
      for (;;) {
        const [counts, usage, traffic] = await Promise.all([
          remote.STAT(),
          remote.USAGE().catch(ignoreMissingProcedure),
          remote.TRAFFIC().catch(ignoreMissingProcedure),
        ]);
        const stats = selectSections({ ...counts, usage, ...traffic }, flags);
        if (flags.watch && !flags.json && process.stdout.isTTY) console.clear();
        if (flags.json) console.log(escapeControlCharacters(JSON.stringify(stats)));
        else console.log(flags.prometheus ? formatPrometheus(stats).trimEnd() : formatStats(address, stats));
        if (!flags.watch) return;
        if (!flags.json) console.log();
        await sleep(WATCH_INTERVAL_MS);
      }
    }),
  );
