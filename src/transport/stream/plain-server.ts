/**
 * Node has no `onread` option for accepted sockets, so each read would allocate a buffer and pass through a
 * `Readable`. This module moves the connection to a socket that has the option. It is the project's only use of
 * undocumented Node API: the `_handle` property, and a connected handle as the `handle` option.
 */
import { createServer, type OnReadOpts, type Server, Socket, type SocketConstructorOpts } from "node:net";

/**
 * Creates a server without TLS. `accept` must call `dial` or destroy `accepted`, before it returns. It must read
 * the peer's address from `accepted` first.
 */
export function createPlainServer(
  accept: (accepted: Socket, dial: (onread: OnReadOpts) => Socket) => void,
): Server {
  return createServer({ pauseOnConnect: true }, (accepted) =>
    accept(accepted, (onread) => moveConnection(accepted, onread)),
  );
}

function moveConnection(accepted: Socket, onread: OnReadOpts): Socket {
  const internals = accepted as unknown as { _handle: unknown };
  const options = { handle: internals._handle, onread, allowHalfOpen: true };
  const socket = new Socket(options as SocketConstructorOpts);
  internals._handle = null;
  // The server counts `accepted` for `maxConnections` and `close` until it is destroyed.
  return socket.once("close", () => accepted.destroy());
}
