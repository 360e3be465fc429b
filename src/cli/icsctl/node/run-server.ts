import { setTimeout as sleep } from "node:timers/promises";
import { type Command, Option } from "commander";
import type { Schema } from "../../../../idl/schema.ts";
import type { NodeOptions } from "../../../create-node.ts";
import { GSS_PROTECTIONS } from "../../../ics/client/gss-option.ts";
import type { GssServerOptions } from "../../../ics/common/authenticator.ts";
import type { Service } from "../../../ics/common/service.ts";
import type { Node } from "../../../node.ts";
import { supportsReusePort } from "../../../transport/address.ts";
import { type IdlFlags, loadIdl } from "../../common/idl-options.ts";
import { appendOptionValue, parseNonNegativeInteger } from "../../common/option-parsers.ts";
import { UsageError } from "../../common/run-program.ts";
import type { InstalledTaps, TapOptions } from "../recording/install-taps.ts";
import { addMetricsOption, type MetricsFlags, serveMetrics } from "./metrics-server.ts";
import { addClusterOptions, addSecurityOptions, type ClusterFlags, type SecurityFlags } from "./options.ts";
import { ignoreEarlySighup, reloadSecurityOnSighup } from "./reload-security.ts";
import { startNode } from "./start-node.ts";

const EXIT_GRACE_MS = 1000;
/** How long a signal waits for the services to be added, so that the calls that have arrived are answered. */
const START_GRACE_MS = 5000;

/** The flags that `addServerOptions` defines. */
export interface ServerFlags extends SecurityFlags, ClusterFlags, MetricsFlags {
  readonly listen?: string[];
  readonly reusePort?: boolean;
  readonly id?: number;
  readonly register?: boolean;
  readonly acceptGss?: string;
  readonly minProtection?: GssServerOptions["minProtection"];
}

export function addServerOptions(command: Command): Command {
  return addSecurityOptions(
    addClusterOptions(addMetricsOption(command))
      .option(
        "--listen <address>",
        "an address to listen on (repeatable; default: the clustertab's, or a free ics:// port)",
        appendOptionValue,
      )
      .option("--reuse-port", "let other processes listen on the same tcp://, tls:// and udp:// ports")
      .option("--id <number>", "this node's number in its cluster", parseNonNegativeInteger)
      .option("--advertise <address>", "with --etcd, the address that other members use to reach this node")
      .option("--accept-gss <service>", "require Kerberos, as a service of the keytab such as nfs@files")
      .addOption(
        new Option(
          "--min-protection <level>",
          "with --accept-gss, the weakest level to admit (default: authentication)",
        ).choices(["none", ...GSS_PROTECTIONS]),
      )
      .option(
        "--register",
        "register the tcp://, tls://, udp:// and fd:// addresses with this host's rpcbind",
      ),
  )
    .option("--insecure", "allow a non-loopback ics:// address with no secret or certificates")
    .hook("preAction", () => ignoreEarlySighup(command.opts()));
}

/** The flag that `addRecordOption` defines. */
export interface RecordFlags {
  readonly record?: string;
}

export function addRecordOption(command: Command): Command {
  return command.option("--record <file>", "write each call and its reply to a new file, as JSON Lines");
}

/** Returns what `--idl` defines. Without that flag, returns no services and does not load the compiler. */
export async function loadIdlServices(flags: IdlFlags): Promise<{ schema?: Schema; services: Service[] }> {
  if (!flags.idl) return { services: [] };
  const { loadServices } = await import("../schema/load-module.ts");
  const schema = await loadIdl(flags.idl, flags);
  return { schema, services: await loadServices(schema) };
}

/** Resolves at the next SIGINT or SIGTERM, and then restores their default handlers. */
export function waitForSignal(): Promise<NodeJS.Signals> {
  return new Promise((resolve) => {
    const handleSignal = (signal: NodeJS.Signals): void => {
      process.off("SIGINT", handleSignal).off("SIGTERM", handleSignal);
      resolve(signal);
    };
    process.on("SIGINT", handleSignal).on("SIGTERM", handleSignal);
  });
}

/** Ends the process soon, even if timers or sockets of the user's modules keep the event loop alive. */
export function scheduleExit(): void {
  setTimeout(() => process.exit(), EXIT_GRACE_MS).unref();
}

/** Throws a `UsageError` for flags that do not fit each other or `listen`. */
export function checkServerFlags(flags: ServerFlags, listen: readonly string[] | undefined): void {
  const { id, acceptGss, minProtection } = flags;
  if (flags.advertise && id === undefined) throw new UsageError("--advertise requires --id and --etcd");
  if (flags.register && listen?.every((address) => !/^(tcp|tls|udp|fd):/i.test(address))) {
    throw new UsageError("--register requires a tcp://, tls://, udp:// or fd:// address in --listen");
  }
  if (minProtection && acceptGss === undefined)
    throw new UsageError("--min-protection requires --accept-gss");
  if (acceptGss !== undefined && listen?.every((address) => /^(ics|memory):/i.test(address)))
    throw new UsageError(
      "--accept-gss requires an ONC RPC address in --listen, such as tcp://127.0.0.1:2049",
    );
  if (flags.reusePort && !listen?.some(supportsReusePort))
    throw new UsageError("--reuse-port requires a tcp://, tls:// or udp:// address in --listen");
}

/** How a worker of `--workers` takes part in `runServer`. */
export interface ServerHooks {
  onCreated?(node: Node): void;
  onReady(node: Node): void;
}

const DEFAULT_HOOKS: ServerHooks = { onReady: (node) => console.log(node.addresses.join("\n")) };

/** Prints the node's addresses once it is ready, serves until SIGTERM or SIGINT, and then drains. */
export async function runServer(
  flags: ServerFlags,
  options: NodeOptions,
  configureNode: (node: Node) => unknown,
  tapOptions: TapOptions = {},
  hooks = DEFAULT_HOOKS,
): Promise<void> {
  const { id, clustertab, acceptGss, minProtection } = flags;
  const listen = flags.listen ?? (clustertab && id !== undefined ? undefined : ["ics://"]);
  checkServerFlags(flags, listen);
  const gss = acceptGss === undefined ? undefined : { service: acceptGss, minProtection };
  const startingNode = startNode(flags, { ...options, id, listen, gss, reusePort: flags.reusePort });
  reloadSecurityOnSighup(startingNode, flags);
  const node = await startingNode;
  // Pause incoming calls until `configureNode` has added its services, so that none fails with PROG_UNAVAIL.
  const resumeIncomingCalls = node.ics.pauseIncomingCalls();
  const stopped = waitForSignal();
  hooks.onCreated?.(node);
  let taps: InstalledTaps | undefined;
  let metrics: Disposable | undefined;
  let hasStarted = false;
  try {
    if (flags.metricsListen)
      metrics = await serveMetrics(flags.metricsListen, () => node.stats(), flags.reusePort);
    const graceExpired = stopped.then(() => sleep(START_GRACE_MS, false, { ref: false }));
    if (!(await Promise.race([Promise.try(configureNode, node).then(() => true), graceExpired]))) return;
    if (tapOptions.recordPath !== undefined || tapOptions.shouldTrace)
      taps = await (await import("../recording/install-taps.ts")).installTaps(node, tapOptions);
    resumeIncomingCalls();
    if (flags.register) await node.register();
    hooks.onReady(node);
    hasStarted = true;
    await stopped;
  } finally {
    resumeIncomingCalls();
    // A second signal terminates the process without draining, but only after a recording is flushed.
    const signal = await (taps ? Promise.race([node.close(), waitForSignal()]) : node.close());
    metrics?.[Symbol.dispose]();
    await taps?.close(hasStarted);
    if (signal) process.kill(process.pid, signal);
    scheduleExit();
  }
}
