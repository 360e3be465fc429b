import { setTimeout as sleep } from "node:timers/promises";
import { type Client, type ClientOptions, createClient } from "../ics/client/create-client.ts";
import { RpcError, type RpcErrorCode } from "../ics/common/errors.ts";
import type { Service } from "../ics/common/service.ts";
import type { Ics } from "../ics/engine.ts";
import { ics_init } from "../ics/general.ts";
import { createOncTransports } from "../transport/onc/transport.ts";
import { PMAP_TCP, PMAP_V2, RPCB_V3, RPCB_V4, RPCBPROG } from "./rpcbind.gen.ts";

const MAX_REPLY_BYTES = 4 * 1024 * 1024;
/** The wait for a version 4 or 3 reply: once before version 2 is probed, and once after version 2 has replied. */
const FALLBACK_DELAY_MS = 1000;

const UNKNOWN_VERSION_CODES: readonly RpcErrorCode[] = ["PROG_MISMATCH", "PROG_UNAVAIL"];
/** The errors with which portmappers that ignore the version number, as in instruments, reply to version 3 or 4. */
const MISHANDLED_VERSION_CODES: readonly RpcErrorCode[] = [
  "PROC_UNAVAIL",
  "GARBAGE_ARGS",
  "GARBAGE_REPLY",
  "SYSTEM_ERR",
  "RPC_MISMATCH",
];

interface RpcbindCallOptions extends ClientOptions {
  /** Default false. */
  readonly reservedPort?: boolean;
}

/** One request, implemented for versions 3 and 4 (`callRpcbind`) and for version 2 (`callPortmap`). */
interface Request<T> {
  callRpcbind(client: Client<typeof RPCB_V3>): Promise<T>;
  callPortmap(client: Client<typeof PMAP_V2>): Promise<T>;
  /** True if a version 2 portmapper that misreads the arguments of `callRpcbind` could also return `result`. */
  isAmbiguous?(result: T): boolean;
}

function hasCode(error: unknown, codes: readonly RpcErrorCode[]): error is RpcError {
  return error instanceof RpcError && codes.includes(error.code);
}

function isMishandledVersion(error: unknown): boolean {
  return hasCode(error, MISHANDLED_VERSION_CODES) || (hasCode(error, ["NODE_DOWN"]) && error.mayHaveRun);
}

/**
 * Runs `callback` on a private engine, which is independent of the user's interceptors, statistics and `close()`.
 * Each version gets a new connection, since a portmapper may close or stop reading one after an unknown version.
 */
async function runWithClient<S extends Service<object>, T>(
  target: string,
  { reservedPort = false, ...defaults }: RpcbindCallOptions,
  service: S,
  callback: (client: Client<S>) => Promise<T>,
): Promise<T> {
  // No call remains to drain once the request has settled.
  const limits = { maxMessageBytes: MAX_REPLY_BYTES, drainMs: 1 };
  const ics: Ics = ics_init({ limits, transports: createOncTransports({ reservedPort }) });
  try {
    return await callback(
      createClient({ ics, target, service: service as Service, defaults, interceptors: [] }) as Client<S>,
    );
  } finally {
    await ics.close();
  }
}

/** Resolves if the portmapper replies to version 2, and `signal` has not aborted after a further delay. */
async function waitForIgnoredVersion(target: string, signal: AbortSignal): Promise<void> {
  await sleep(FALLBACK_DELAY_MS, undefined, { signal });
  await runWithClient(target, { signal }, PMAP_V2, ({ PMAP_GETPORT }) =>
    PMAP_GETPORT({ prog: RPCBPROG, vers: PMAP_V2.version, prot: PMAP_TCP, port: 0 }),
  );
  await sleep(FALLBACK_DELAY_MS, undefined, { signal });
}

/** Sends `request` to the rpcbind at `target`, in the newest protocol version that the server supports. */
export async function callRpcbind<T>(
  target: string,
  options: RpcbindCallOptions,
  request: Request<T>,
): Promise<T> {
  const callPortmap = (timeoutMs = options.timeoutMs): Promise<T> =>
    runWithClient(target, { ...options, timeoutMs }, PMAP_V2, request.callPortmap);
  let firstError: unknown;
  for (const version of [RPCB_V4, RPCB_V3]) {
    const attempt = new AbortController();
    try {
      const result = await runWithClient(target, options, version, (client) => {
        const outcome = request.callRpcbind(client).then((value) => ({ value }));
        return Promise.race([outcome, waitForIgnoredVersion(target, attempt.signal).catch(() => outcome)]);
      });
      attempt.abort();
      if (!result) break;
      if (!request.isAmbiguous?.(result.value)) return result.value;
      return await callPortmap(FALLBACK_DELAY_MS).catch(() => result.value);
    } catch (error) {
      if (isMishandledVersion(error)) firstError ??= error;
      else if (!hasCode(error, UNKNOWN_VERSION_CODES)) throw error;
    } finally {
      attempt.abort();
    }
  }
  return callPortmap().catch((error) => {
    throw hasCode(error, UNKNOWN_VERSION_CODES) ? (firstError ?? error) : error;
  });
}
