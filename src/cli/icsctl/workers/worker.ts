import cluster from "node:cluster";
import type { ProgramVersion } from "../../../ics/common/transport.ts";
import type { Node } from "../../../node.ts";
import { supportsReusePort } from "../../../transport/address.ts";
import { checkService } from "../../../util/validate-options.ts";
import type { ServerFlags, ServerHooks } from "../node/run-server.ts";
import { LISTEN_VARIABLE, STATS_REQUEST, type WorkerMessage } from "./protocol.ts";

function sendMessage(message: WorkerMessage): void {
  // A send fails only if the primary has exited, and node:cluster then ends this process.
  process.send?.(message, undefined, undefined, () => {});
}

function listRegistrations(node: Node, services: readonly ProgramVersion[]): ProgramVersion[] {
  const requested = services.length > 0 ? services : node.ics.services;
  if (requested.length === 0)
    throw new Error("register(): this node has no services: call serve() or forward() first");
  return requested.map(({ program, version }) => ({ program, version }));
}

/** Runs `serve` in a worker, with the flags and hooks that leave rpcbind, metrics and output to the primary. */
export async function runWorker(
  flags: ServerFlags,
  serve: (flags: ServerFlags, hooks: ServerHooks) => Promise<void>,
): Promise<void> {
  const listen: string[] = JSON.parse(process.env[LISTEN_VARIABLE] as string);
  // The handler module may start another icsctl.
  delete process.env[LISTEN_VARIABLE];
  const registrations: ProgramVersion[] = [];
  let isReady = false;
  const hooks: ServerHooks = {
    onCreated(node) {
      // A terminal or systemd signals every process, and the primary's copy must not count as a second signal.
      process.on("SIGINT", () => {}).on("SIGTERM", () => {});
      // A worker whose node a handler has closed must exit, so that it is replaced.
      node.ics.onClosed(async () => void process.kill(process.pid, "SIGTERM"));
      process.on("message", (message) => {
        if (message === STATS_REQUEST) sendMessage({ icsctl: "stats", stats: node.stats() });
      });
      node.register = async (...services) => {
        services.forEach(checkService);
        const requested = listRegistrations(node, services);
        if (isReady) sendMessage({ icsctl: "register", registrations: requested });
        else registrations.push(...requested);
      };
    },
    onReady(node) {
      isReady = true;
      if (flags.register) registrations.push(...listRegistrations(node, []));
      sendMessage({ icsctl: "ready", addresses: node.addresses, registrations });
    },
  };
  // A later worker may have only the unix:// or fd:// addresses of a command with --reuse-port.
  const reusePort = flags.reusePort && listen.some(supportsReusePort);
  try {
    await serve({ ...flags, listen, reusePort, register: false, metricsListen: undefined }, hooks);
  } finally {
    // This waits for the primary, so a connection that it has just sent here goes to another worker.
    cluster.worker?.disconnect();
  }
}
