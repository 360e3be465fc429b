import cluster from "node:cluster";
import { lookup } from "node:dns/promises";
import { BoundSocket } from "node:net";
import { ics_init } from "../../../ics/general.ts";
import { Registrar } from "../../../rpcbind/registrar.ts";
import { PMAP_PORT } from "../../../rpcbind/rpcbind.gen.ts";
import { formatAddress, parseHostPort } from "../../../transport/address.ts";
import { getErrorMessage } from "../../../util/text.ts";
import type { IdlFlags } from "../../common/idl-options.ts";
import { runWithUsageErrors } from "../../common/run-program.ts";
import { serveMetrics } from "../node/metrics-server.ts";
import { listSecurityFiles } from "../node/options.ts";
import { checkServerFlags, type RecordFlags, type ServerFlags, waitForSignal } from "../node/run-server.ts";
import { checkWorkerFlags } from "./check-flags.ts";
import { WorkerPool, WorkerStartError } from "./worker-pool.ts";

/** Replaces TCP port 0 with a free port, so that the port survives the exit of all workers. */
async function resolveFreePorts(listen: readonly string[]): Promise<string[]> {
  using sockets = new DisposableStack();
  return await Array.fromAsync(listen, async (address) => {
    const scheme = /^(tcp|tls):/i.exec(address)?.[1];
    if (!scheme) return address;
    const { host, port } = parseHostPort(address);
    if (port) return address;
    const socket = sockets.use(new BoundSocket({ host: (await lookup(host)).address }));
    return formatAddress(scheme, host, socket.address().port);
  });
}

/** Runs this command line in `workerCount` workers, until SIGTERM or SIGINT. The primary loads no handlers. */
export async function runPrimary(
  flags: ServerFlags & IdlFlags & RecordFlags,
  workerCount: number,
): Promise<void> {
  const requestedAddresses = checkWorkerFlags(flags, workerCount);
  checkServerFlags(flags, requestedAddresses);
  const listen = await runWithUsageErrors(() => resolveFreePorts(requestedAddresses));
  // The statistics contain BigInt values.
  cluster.setupPrimary({ serialization: "advanced" });
  const ics = ics_init({ transports: {} });
  const registrar = Promise.withResolvers<Registrar>();
  const failure = Promise.withResolvers<never>();
  const pool = new WorkerPool(listen, {
    onRegister: (services) =>
      registrar.promise
        .then((each) => each.register(services))
        .catch((error) => console.error(`icsctl: ${getErrorMessage(error)}`)),
    onFailure: failure.reject,
  });
  using _metrics =
    flags.metricsListen &&
    (await serveMetrics(flags.metricsListen, () => pool.collectStats(), flags.reusePort));
  if (listSecurityFiles(flags).length > 0) process.on("SIGHUP", () => pool.forwardSighup());

  async function startWorkers(): Promise<never> {
    const { addresses, registrations } = await pool.start(workerCount);
    // The ports count as shared, because a successor may bind and register them while the workers drain.
    registrar.resolve(new Registrar(ics, addresses, PMAP_PORT, true));
    if (registrations.length > 0) await (await registrar.promise).register(registrations);
    console.log(addresses.join("\n"));
    return failure.promise;
  }

  failure.promise.catch(() => {});
  try {
    await Promise.race([waitForSignal(), startWorkers()]);
  } catch (error) {
    if (!(error instanceof WorkerStartError && error.status.code)) throw error;
    process.exitCode = error.status.code;
  } finally {
    const outcome = await Promise.race([pool.stop("SIGTERM"), waitForSignal()]);
    if (typeof outcome === "string") await pool.stop("SIGKILL");
    await ics.close();
    if (typeof outcome === "string") process.kill(process.pid, outcome);
    else if (!outcome) process.exitCode ??= 1;
  }
}
