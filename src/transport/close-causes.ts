/** Possible causes when a listener closes a connection before sending any response. */
export const CONNECTION_LIMIT_HINT =
  "the peer may be out of file descriptors (ulimit -n), or at its limits.maxConnections";

/** True if `reason`, as passed to `Receiver.onEnd`, means that the peer closed or reset the connection. */
export function isClosedByPeer(reason: string | undefined): boolean {
  return reason === undefined || /ECONNRESET|EPIPE|socket disconnected/.test(reason);
}
