import { once } from "node:events";
import type { ListenOptions, Server } from "node:net";
import type { TransportContext } from "../../ics/common/transport.ts";

/** The listen backlog. All nodes of a cluster may connect at once. The kernel caps it at `somaxconn`. */
const BACKLOG = 4096;

/** `server.listen` documents `fd`, which its option type omits. */
export type BindOptions = ListenOptions & { readonly fd?: number };

export async function bindServer(
  server: Server,
  options: BindOptions,
  context: TransportContext,
): Promise<void> {
  server.maxConnections = context.limits.maxConnections;
  // Otherwise node:cluster passes a connection between workers at the limit, in a busy loop.
  Object.assign(server, { dropMaxConnection: true });
  // With `fd`, Node reads the backlog only from the second argument.
  await once(server.listen(options, BACKLOG), "listening");
  server.on("error", (error) => context.events.reportFault("accepting a connection", error));
}
