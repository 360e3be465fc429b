// The arguments and flags that `call` and `bench` share.

import { Command, InvalidArgumentError, type ParseOptionsResult } from "commander";
import type { CallOptions } from "../../../ics/client/call-options.ts";
import { ICS_MAX_PRIORITY } from "../../../ics/common/channels.ts";
import type { Node } from "../../../node.ts";
import { addIdlOptions, type IdlFlags, loadIdl } from "../../common/idl-options.ts";
import { createIntegerParser, parsePositiveInteger } from "../../common/option-parsers.ts";
import { decodeUtf8, readInput } from "../format/read-input.ts";
import type { JsonProcedure } from "../schema/procedure-json.ts";
import { checkAddress, checkTlsFlagsUsed } from "./check-flags.ts";
import { addGssOptions, type GssFlags, toGssAuthOption } from "./gss-flags.ts";
import { addSecurityOptions, type SecurityFlags } from "./options.ts";

/** The flags that `createCallCommand` defines. */
export interface CallFlags extends SecurityFlags, IdlFlags, AuthFlags {
  readonly oneway?: boolean;
  readonly timeout?: number;
  readonly priority?: number;
}

/** The flags that `addAuthOptions` defines. */
export interface AuthFlags extends GssFlags {
  readonly authSys?: boolean;
  readonly uid?: number;
  readonly gid?: number;
  readonly gids?: number[];
  readonly machine?: string;
}

const parseUint32 = createIntegerParser(0xffff_ffff);

/** The bounds of an AUTH_SYS credential, from RFC 5531. */
const MAX_GIDS = 16;
const MAX_MACHINE_NAME_BYTES = 255;

function parseGids(text: string): number[] {
  const gids = text.split(",").map(parseUint32);
  if (gids.length <= MAX_GIDS) return gids;
  throw new InvalidArgumentError(`Expected at most ${MAX_GIDS} groups.`);
}

function parseMachineName(text: string): string {
  if (Buffer.byteLength(text) <= MAX_MACHINE_NAME_BYTES) return text;
  throw new InvalidArgumentError(`Expected at most ${MAX_MACHINE_NAME_BYTES} bytes.`);
}

export function toAuthOption(flags: AuthFlags): CallOptions["auth"] {
  const { authSys, uid, gid, gids, machine } = flags;
  const auth = { uid, gid, gids, machinename: machine };
  return authSys || Object.values(auth).some((field) => field !== undefined) ? auth : toGssAuthOption(flags);
}

interface PreparedCall extends JsonProcedure {
  readonly args: unknown[];
  readonly options: CallOptions;
  readonly isOneway: boolean;
}

/** Finds the procedure `name`, in `--idl` or else in the node at `address`, and parses its arguments. */
export async function prepareCall(
  node: Node,
  address: string,
  name: string,
  jsonArguments: string[],
  flags: CallFlags,
): Promise<PreparedCall> {
  const [{ findProcedure, fetchCatalog }, { loadProcedure, splitJsonTexts }] = await Promise.all([
    import("../schema/service-catalog.ts"),
    import("../schema/procedure-json.ts"),
  ]);
  const timeoutMs = flags.timeout;
  await checkAddress(node, address);
  checkTlsFlagsUsed(flags, [address]);
  const catalog = flags.idl
    ? { schemas: [await loadIdl(flags.idl, flags)] }
    : await fetchCatalog(node, address, { timeoutMs });
  const resolved = findProcedure(catalog, name);
  const procedure = await loadProcedure(resolved);
  const isPiped =
    jsonArguments.length === 0 && resolved.procedure.parameters.length > 0 && !process.stdin.isTTY;
  return {
    ...procedure,
    args: procedure.parseArguments(
      isPiped ? splitJsonTexts(decodeUtf8(await readInput("-"))) : jsonArguments,
    ),
    options: { timeoutMs, priority: flags.priority, auth: toAuthOption(flags) },
    isOneway: Boolean(flags.oneway || resolved.procedure.oneway),
  };
}

/**
 * Lowercases the exponent of a negative number such as `-1E3`, which Commander would otherwise parse as an
 * option.
 */
class CallCommand extends Command {
  override parseOptions(args: string[]): ParseOptionsResult {
    return super.parseOptions(args.map((arg) => arg.replace(/^(-[\d.]+)E(?=[+-]?\d+$)/, "$1e")));
  }
}

export function addAuthOptions(command: Command): Command {
  return addGssOptions(command)
    .option(
      "--auth-sys",
      "send this process's AUTH_SYS credential; implied by --uid, --gid, --gids and --machine",
    )
    .option("--uid <number>", "the credential's user ID", parseUint32)
    .option("--gid <number>", "the credential's group ID", parseUint32)
    .option("--gids <numbers>", "the credential's supplementary group IDs, comma-separated", parseGids)
    .option("--machine <name>", "the credential's machine name", parseMachineName);
}

export function createCallCommand(name: string): Command {
  const command = addIdlOptions(
    new CallCommand(name)
      .argument(
        "<address>",
        "an ics://, tcp://, tls://, udp:// or unix:// address; only ics:// works without --idl",
      )
      .argument("<procedure>", "PROCEDURE, or VERSION.PROCEDURE")
      .argument("[json...]", "one JSON text for each argument (default: from standard input)"),
  )
    .option("--oneway", "send a one-way message, which has no reply")
    .option("--timeout <ms>", "the call timeout in milliseconds (default: 25000)", parsePositiveInteger)
    .option(
      "--priority <number>",
      `from 0 to ${ICS_MAX_PRIORITY} (default: 0)`,
      createIntegerParser(ICS_MAX_PRIORITY),
    );
  return addSecurityOptions(addAuthOptions(command));
}
