import { Command, InvalidArgumentError } from "commander";
import type { Service } from "../../../ics/common/service.ts";
import { isTracing } from "../../../ics/common/trace.ts";
import type { Node } from "../../../node.ts";
import { addIdlOptions, type IdlFlags } from "../../common/idl-options.ts";
import { appendOptionValue } from "../../common/option-parsers.ts";
import { runWithUsageErrors, UsageError } from "../../common/run-program.ts";
import { checkTlsFlagsUsed } from "../node/check-flags.ts";
import { addGssOptions, type GssFlags, toGssAuthOption } from "../node/gss-flags.ts";
import {
  addRecordOption,
  addServerOptions,
  loadIdlServices,
  type RecordFlags,
  runServer,
  type ServerFlags,
} from "../node/run-server.ts";

interface Flags extends ServerFlags, IdlFlags, RecordFlags, GssFlags {
  readonly to: string[];
  readonly program?: Service[];
  readonly reservedPort?: boolean;
}

function appendProgram(text: string, previous: Service[] = []): Service[] {
  const [program, version] = /^(0x[\da-f]+|\d+):(\d+)$/i.exec(text)?.slice(1).map(Number) ?? [];
  if (program >>> 0 !== program || version >>> 0 !== version) {
    throw new InvalidArgumentError("Expected NUMBER:VERSION, such as 100003:3.");
  }
  return [...previous, { name: `${program}v${version}`, program, version, procedures: {} }];
}

/** Parses a `--to` value: an address, a node number, or `members`. */
function parseTarget(text: string): string | number {
  return /^\d+$/.test(text) ? Number(text) : text;
}

export const gatewayCommand: Command = addRecordOption(
  addServerOptions(
    addIdlOptions(
      addGssOptions(new Command("gateway"))
        .description("relay calls to another address without decoding them")
        .requiredOption(
          "--to <target>",
          "an address, a node number or 'members' (repeat the flag for a group)",
          appendOptionValue,
        )
        .option(
          "--program <number:version>",
          "a program for --register that --idl does not define",
          appendProgram,
        )
        .option(
          "--reserved-port",
          "call from a port below 1024, on behalf of anyone who can reach the gateway",
        ),
    ),
  ),
)
  .addHelpText(
    "after",
    `
The gateway relays every program. --idl supplies their channels and one-way procedures,
and decodes the calls for --record and ICS_TRACE=1.

Example, an encrypted link between two legacy ONC RPC programs:
  icsctl gateway --listen tcp://127.0.0.1:9000 --to ics://far:7001 --secret-file cluster.key
  icsctl gateway --listen ics://0.0.0.0:7001 --to tcp://127.0.0.1:9000 --secret-file cluster.key

Example, RPC over TLS for a legacy server, and for a legacy client:
  icsctl gateway --listen tls://0.0.0.0:9001 --to tcp://127.0.0.1:9000 --tls-cert far.pem --tls-key far.key
  icsctl gateway --listen tcp://127.0.0.1:9000 --to tls://far:9001 --tls-ca ca.pem`,
  )
  .action(async (flags: Flags) => {
    const { schema, services: idlServices } = await loadIdlServices(flags);
    const services = [...idlServices, ...(flags.program ?? [])];
    if (flags.register && services.length === 0)
      throw new UsageError("--register requires --idl or --program");
    const portlessTarget = flags.to.find((to) =>
      /^(tcp|tls|udp):\/\/(localhost|127\.[\d.]+|\[::1\])?\/?$/i.test(to),
    );
    if (flags.register && portlessTarget) {
      throw new UsageError(
        `with --register, rpcbind would resolve --to ${portlessTarget} to this gateway: add a port to the address`,
      );
    }
    const targets = flags.to.map(parseTarget);
    const member = targets.find((target) => typeof target === "number" || target === "members");
    if (member !== undefined && member !== flags.id && !flags.etcd && !flags.clustertab) {
      throw new UsageError(`--to ${member} requires --etcd or --clustertab`);
    }
    const forwardTarget = targets.length === 1 ? targets[0] : targets;
    const addTargets = (node: Node): Promise<void> => {
      const selfTarget = targets.find(
        (target) => target === node.id || node.addresses.includes(target as string),
      );
      if (selfTarget !== undefined)
        throw new UsageError(`invalid --to ${selfTarget}: the target is this gateway`);
      return runWithUsageErrors(() => {
        const defaults = { auth: toGssAuthOption(flags) };
        for (const service of services) node.forward(service, forwardTarget, defaults);
        node.forward(forwardTarget, defaults);
      });
    };
    checkTlsFlagsUsed(flags, [...(flags.listen ?? ["ics://"]), ...flags.to]);
    const tapOptions = { schema, recordPath: flags.record, shouldTrace: isTracing() };
    await runServer(flags, { reservedPort: flags.reservedPort }, addTargets, tapOptions);
  });
