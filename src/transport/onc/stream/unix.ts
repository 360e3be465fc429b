import type { Listener, Transport, TransportContext } from "../../../ics/common/transport.ts";
import { loadFs } from "../../../util/builtins.ts";
import { createGssLink } from "../gss/lazy-link.ts";
import { listenForStreams, openStream } from "../sockets.ts";
import { StreamLink } from "./link.ts";

/** The capacity of `sun_path` on Linux. Node silently truncates a longer path. */
const MAX_PATH_BYTES = 107;

function parseSocketPath(address: string): string {
  const path = address.slice("unix://".length);
  if (path === "") throw new TypeError(`invalid address ${address}: expected a path after unix://`);
  if (Buffer.byteLength(path) > MAX_PATH_BYTES)
    throw new TypeError(
      `invalid address ${address}: the path has ${Buffer.byteLength(path)} bytes, expected at most ${MAX_PATH_BYTES} bytes`,
    );
  if (!path.startsWith("@")) return path;
  if (path === "@") throw new TypeError(`invalid address ${address}: expected a name after @`);
  if (process.platform !== "linux") throw new TypeError(`${address}: abstract sockets require Linux`);
  return `\0${path.slice(1)}`;
}

/** Removes the socket file at `path` if no server listens on it, as happens after a server is killed. */
async function removeStaleSocketFile(path: string): Promise<void> {
  if (
    !(
      await loadFs()
        .promises.lstat(path)
        .catch(() => undefined)
    )?.isSocket()
  )
    return;
  await openStream({ path }).then(
    (socket) => socket.destroy(),
    (error: NodeJS.ErrnoException) =>
      error.code === "ECONNREFUSED" ? loadFs().promises.rm(path) : undefined,
  );
}

/** `unix://`: ONC RPC on a Unix socket. `unix://@name` is in Linux's abstract namespace. */
export const unixTransport: Transport = {
  checkAddress: parseSocketPath,
  protectLink: createGssLink,
  link: (address, owner, context) =>
    new StreamLink(
      address,
      (onread, signal) => openStream({ path: parseSocketPath(address), onread }, signal),
      owner,
      context,
    ),
  async listen(address: string, context: TransportContext): Promise<Listener> {
    const path = parseSocketPath(address);
    const boundAddress = `unix://${path.replace(/^\0/, "@")}`;
    if (!path.startsWith("\0")) await removeStaleSocketFile(path);
    return listenForStreams(
      context,
      { path },
      () => boundAddress,
      () => boundAddress,
    );
  },
};
