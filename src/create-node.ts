import { Cluster } from "./cluster/cluster.ts";
import { loadClustertabMembership } from "./cluster/clustertab.ts";
import type { EtcdOptions } from "./cluster/etcd/membership.ts";
import type { Membership } from "./cluster/membership.ts";
import type { GssServerOptions } from "./ics/common/authenticator.ts";
import type { Interceptor } from "./ics/common/interceptors.ts";
import type { LimitOverrides } from "./ics/common/limits.ts";
import type { Ics } from "./ics/engine.ts";
import { ics_init } from "./ics/general.ts";
import { serveInspection } from "./inspection/inspection.ts";
import { Node } from "./node.ts";
import { checkRpcbindPort } from "./rpcbind/entries.ts";
import { findPort } from "./rpcbind/lookup.ts";
import { Registrar } from "./rpcbind/registrar.ts";
import { supportsReusePort } from "./transport/address.ts";
import { createChannelTransport } from "./transport/channels/transport.ts";
import { createMemoryTransport } from "./transport/memory/transport.ts";
import { createOncTransports } from "./transport/onc/transport.ts";
import { type Security, SecurityHolder } from "./transport/security.ts";
import { checkArrayOption, checkOptionNames, type OptionNames } from "./util/validate-options.ts";

/** The options of `createNode`. */
export interface NodeOptions extends Security {
  /** This node's number, from 0 to 2^31 - 1. Required only for a member of a cluster. */
  readonly id?: number | undefined;
  /**
   * The addresses to serve on. An address with no host binds loopback; one with no port, or port 0, binds a free
   * port. Defaults to this node's address in the clustertab, to a free loopback port for a member with `etcd`, and
   * otherwise to none.
   */
  readonly listen?: readonly string[] | undefined;
  /**
   * Whether other processes of this user may listen on the same `tcp://`, `tls://` and `udp://` ports
   * (`SO_REUSEPORT`). The kernel distributes the clients. Not available on macOS or Windows. Default false.
   */
  readonly reusePort?: boolean | undefined;
  /** The path of a file that lists the number and address of each node of the cluster. */
  readonly clustertab?: string | undefined;
  /** Reads the members from etcd instead of a clustertab. A node with an `id` joins; one without only watches. */
  readonly etcd?: EtcdOptions | undefined;
  /**
   * Whether ONC RPC calls use a source port below 1024, if the process may bind one, as NFS servers require.
   * Default true, but false for a node that forwards, since all its callers would gain that privilege.
   */
  readonly reservedPort?: boolean | undefined;
  /** The port of rpcbind, for addresses that have no port and for `register`. Default 111. */
  readonly rpcbindPort?: number | undefined;
  /** Accepts Kerberos (RPCSEC_GSS) on every ONC RPC address and stream, and by default rejects all other calls. */
  readonly gss?: GssServerOptions | undefined;
  /** Overrides of the default limits. */
  readonly limits?: LimitOverrides | undefined;
  /** Functions that wrap each call that this node makes or serves, outermost first. */
  readonly interceptors?: readonly Interceptor[] | undefined;
}

const NODE_OPTIONS: OptionNames<NodeOptions> = {
  id: true,
  listen: true,
  reusePort: true,
  clustertab: true,
  etcd: true,
  secret: true,
  tls: true,
  insecure: true,
  reservedPort: true,
  rpcbindPort: true,
  gss: true,
  limits: true,
  interceptors: true,
};

async function createMembership(
  { id, clustertab, etcd }: NodeOptions,
  ics: Ics,
): Promise<Membership | undefined> {
  const checkAddress = (address: string): void => ics.checkTarget(address);
  if (clustertab && etcd) throw new TypeError("the options 'clustertab' and 'etcd' are mutually exclusive");
  if (clustertab) return loadClustertabMembership(clustertab, id, checkAddress);
  return etcd && new (await import("./cluster/etcd/membership.ts")).EtcdMembership(etcd, checkAddress);
}

function checkReusePort({ reusePort = false, listen }: NodeOptions): boolean {
  if (typeof reusePort !== "boolean") throw new TypeError("the option 'reusePort' must be a boolean");
  if (reusePort && !listen?.some(supportsReusePort))
    throw new TypeError("the option 'reusePort' requires a tcp://, tls:// or udp:// address in 'listen'");
  return reusePort;
}

async function startGssServer(options: GssServerOptions, ics: Ics): Promise<void> {
  const { GssServer } = await import("./transport/onc/gss/server.ts");
  const server = new GssServer(options, ics.events);
  ics.server.authenticator = server;
  ics.onClosed(async () => server.dispose());
}

/**
 * Starts a node, and resolves once its addresses are bound and it has joined its cluster. Rejects with a
 * `TypeError` or `RangeError` for an invalid option, and with the cause if binding or joining fails.
 */
export function createNode(
  options: NodeOptions & { readonly listen: readonly [string, ...string[]] },
): Promise<Node & { readonly addresses: readonly [string, ...string[]] }>;
export function createNode(options?: NodeOptions): Promise<Node>;
export async function createNode(options: NodeOptions = {}): Promise<Node> {
  checkOptionNames("option", options, NODE_OPTIONS);
  const { id, limits, interceptors = [] } = options;
  checkArrayOption("listen", options.listen);
  checkArrayOption("interceptors", interceptors);
  const rpcbindPort = checkRpcbindPort(options.rpcbindPort);
  const reusePort = checkReusePort(options);
  const security = new SecurityHolder(options);
  const onc = createOncTransports({
    findPort: (...query) => findPort(rpcbindPort, ...query),
    security,
    reusePort,
    get reservedPort(): boolean {
      return options.reservedPort ?? !ics.isGateway;
    },
  });
  const ics: Ics = ics_init({
    id,
    limits,
    transports: { ics: createChannelTransport(security), ...onc, memory: createMemoryTransport() },
  });
  const resumeIncomingCalls = ics.pauseIncomingCalls();
  try {
    if (options.gss !== undefined) await startGssServer(options.gss, ics);
    const membership = await createMembership(options, ics);
    const defaultAddress = id === undefined ? undefined : membership?.defaultAddress;
    const addresses: string[] = [];
    for (const address of options.listen ?? (defaultAddress ? [defaultAddress] : []))
      addresses.push(await ics.listen(address));
    serveInspection(ics);
    if (id !== undefined) await ics.addLocalNode(id, addresses[0]);
    if (membership) {
      // Other members drop this node's calls once it leaves, so it leaves after those calls have finished.
      ics.onClosed(() => membership.leave());
      await membership.join(new Cluster(ics, addresses));
    }
    const hasSharedPorts = reusePort || options.listen?.some((address) => /^fd:/i.test(address));
    const registrar = new Registrar(ics, addresses, rpcbindPort, hasSharedPorts);
    return new Node(ics, addresses, interceptors, registrar, security);
  } catch (error) {
    await ics.close();
    throw error;
  } finally {
    // Defer incoming calls by one event-loop iteration, so that the caller can add its services first.
    setImmediate(resumeIncomingCalls);
  }
}
