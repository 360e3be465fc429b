import { Command } from "commander";
import { ICS_MAX_PRIORITY } from "../../../ics/common/channels.ts";
import type { View } from "../../../ics/common/events.ts";
import type { Node } from "../../../node.ts";
import { escapeControlCharacters } from "../../../util/text.ts";
import { parsePositiveInteger } from "../../common/option-parsers.ts";
import { UsageError } from "../../common/run-program.ts";
import { formatTable } from "../format/table.ts";
import { checkNodeAddress } from "../node/check-flags.ts";
import {
  addClusterOptions,
  addSecurityOptions,
  type ClusterFlags,
  type SecurityFlags,
} from "../node/options.ts";
import { runWithNode } from "../node/start-node.ts";

interface Flags extends SecurityFlags, ClusterFlags {
  readonly json?: boolean;
  readonly timeout: number;
}

async function fetchView(node: Node, address: string): Promise<View> {
  await checkNodeAddress(node, address);
  const { ICS_NODE } = await import("../../../inspection/inspection.gen.ts");
  const view = await node.client(ICS_NODE, address, { priority: ICS_MAX_PRIORITY }).VIEW();
  if (!view) throw new Error(`the node at ${address} is not a member of a cluster`);
  const members = view.members.map((member) => ({ ...member, incarnation: member.incarnation || undefined }));
  return { number: view.number, members };
}

async function printNodes(address: string | undefined, flags: Flags): Promise<void> {
  if ([address, flags.etcd, flags.clustertab].filter((source) => source !== undefined).length !== 1) {
    throw new UsageError("pass exactly one of a node's address, --etcd and --clustertab");
  }
  const { probeMembers } = await import("../node/member-states.ts");
  await runWithNode(flags, async (node) => {
    const view = address === undefined ? (node.view as View) : await fetchView(node, address);
    const members = await probeMembers(node, view.members, flags.timeout);
    if (flags.json)
      return console.log("%s", escapeControlCharacters(JSON.stringify({ number: view.number, members })));
    const rows = members.map(({ id, address, incarnation = "", state }) => [id, address, incarnation, state]);
    console.log("view %d\n%s", view.number, formatTable(["node", "address", "incarnation", "state"], rows));
    for (const { id, reason } of members)
      if (reason) console.error("node %d: %s", id, escapeControlCharacters(reason));
  });
}

export const nodesCommand: Command = addSecurityOptions(
  addClusterOptions(
    new Command("nodes")
      .description("show the cluster's members, and whether each is up")
      .argument("[address]", "a node's ics:// address")
      .option(
        "--timeout <ms>",
        "report a member as down after this many milliseconds without a reply",
        parsePositiveInteger,
        2000,
      )
      .option("--json", "print one line of JSON"),
  ),
)
  .addHelpText(
    "after",
    "\nExamples:\n  icsctl nodes ics://127.0.0.1:7001\n  icsctl nodes --etcd http://127.0.0.1:2379",
  )
  .action(printNodes);
