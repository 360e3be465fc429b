import { Command } from "commander";
import { addIdlOptions, type IdlFlags, loadIdl } from "../../common/idl-options.ts";
import { parsePositiveInteger } from "../../common/option-parsers.ts";
import { UsageError } from "../../common/run-program.ts";
import { checkAddress } from "../node/check-flags.ts";
import { addSecurityOptions, type SecurityFlags } from "../node/options.ts";
import { runWithNode } from "../node/start-node.ts";
import type { ServiceCatalog } from "../schema/service-catalog.ts";

interface Flags extends SecurityFlags, IdlFlags {
  readonly template?: boolean;
  readonly timeout?: number;
}

async function loadCatalog(address: string | undefined, flags: Flags): Promise<ServiceCatalog> {
  if (flags.idl) return { schemas: [await loadIdl(flags.idl, flags)] };
  if (!address) throw new UsageError("pass a node's ics:// address, or --idl");
  const { fetchCatalog: reflect } = await import("../schema/service-catalog.ts");
  return runWithNode(flags, async (node) => {
    await checkAddress(node, address);
    return reflect(node, address, { timeoutMs: flags.timeout });
  });
}

export const describeCommand: Command = addSecurityOptions(
  addIdlOptions(
    new Command("describe")
      .description("show programs, procedures and types, and a template for a procedure's arguments")
      .argument("[address]", "the ics:// node to query; not needed with --idl")
      .argument("[name]", "a program, version, procedure or type (default: all)"),
  )
    .option("--template", "print only a procedure's arguments, as JSON for 'icsctl call'")
    .option("--timeout <ms>", "the call timeout in milliseconds (default: 25000)", parsePositiveInteger),
)
  .addHelpText(
    "after",
    `
Examples:
  icsctl describe ics://127.0.0.1:7001
  icsctl describe --idl /usr/include/rpcsvc/nfs_prot.x NFSPROC_LOOKUP --template`,
  )
  .action(async (first: string | undefined, second: string | undefined, flags: Flags) => {
    const [address, name] =
      second !== undefined || first?.includes(":") ? [first, second] : [undefined, first];
    if (flags.template && name === undefined) throw new UsageError("--template requires a procedure name");
    const {
      formatCatalog: describeAll,
      formatDefinitions: describeName,
      formatArgumentTemplate: templateOf,
    } = await import("../format/schema-text.ts");
    const catalog = await loadCatalog(address, flags);
    const formatSelection = flags.template ? templateOf : describeName;
    const text = name === undefined ? describeAll(catalog) : await formatSelection(catalog, name);
    if (text) console.log("%s", text);
    else if (name === undefined) console.error("There are no programs or types to describe.");
  });
