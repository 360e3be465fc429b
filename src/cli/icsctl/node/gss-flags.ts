import { type Command, InvalidArgumentError, Option } from "commander";
import type { CallOptions } from "../../../ics/client/call-options.ts";
import { GSS_PROTECTIONS, isGssServiceName } from "../../../ics/client/gss-option.ts";
import type { GssProtection } from "../../../ics/common/transport.ts";
import { UsageError } from "../../common/run-program.ts";

/** The flags that `addGssOptions` defines. */
export interface GssFlags {
  readonly gssService?: string;
  readonly gssProtection?: GssProtection;
}

function parseServiceName(text: string): string {
  if (isGssServiceName(text)) return text;
  throw new InvalidArgumentError("Expected SERVICE@HOST, such as nfs@files.");
}

export function addGssOptions(command: Command): Command {
  return command
    .addOption(
      new Option("--gss-service <service@host>", "call this Kerberos service with the ticket from kinit")
        .argParser(parseServiceName)
        .conflicts(["authSys", "uid", "gid", "gids", "machine"]),
    )
    .addOption(
      new Option("--gss-protection <level>", "with --gss-service (default: privacy)").choices(
        GSS_PROTECTIONS,
      ),
    )
    .hook("preAction", (parsedCommand) => {
      const { gssService, gssProtection } = parsedCommand.opts<GssFlags>();
      if (gssProtection && !gssService) throw new UsageError("--gss-protection requires --gss-service");
    });
}

export function toGssAuthOption({ gssService, gssProtection }: GssFlags): CallOptions["auth"] {
  return gssService === undefined ? undefined : { gss: { service: gssService, protection: gssProtection } };
}
