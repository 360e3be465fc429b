/**
 * Finds which of several secrets a client uses. Every client sends the same PSK identity, and `pskCallback` can
 * return only one key. But a ClientHello has a binder, a MAC under the client's key, which OpenSSL verifies before it
 * responds. So the ClientHello is passed to one in-memory TLS server per secret, whose response is discarded.
 */
import type { Socket } from "node:net";
import { Duplex } from "node:stream";
import type { Server } from "node:tls";

const HANDSHAKE_RECORD_TYPE = 22;
const MAX_CLIENT_HELLO_BYTES = 32 * 1024;

function startTrial(server: Server, onResult: (isAccepted: boolean) => void): Duplex {
  let hasResult = false;
  const reportResult = (isAccepted: boolean): void => {
    if (hasResult) return;
    hasResult = true;
    // OpenSSL is on the stack during `write`, so the trial cannot be destroyed yet.
    setImmediate(onResult, isAccepted);
  };
  const stream = new Duplex({
    read: (): void => {},
    write: (chunk: Buffer, _encoding, callback): void => {
      reportResult(chunk[0] === HANDSHAKE_RECORD_TYPE);
      callback();
    },
  });
  server.emit("connection", stream);
  return stream.on("error", () => reportResult(false)).on("close", () => reportResult(false));
}

/**
 * Calls `onSelected` with the index of the server that accepts the ClientHello on `socket`, or with
 * `trialServers.length` if none does. The bytes that were read are returned to `socket`. The selection authenticates
 * nothing: the real handshake follows. Destroys `socket` if no ClientHello arrives within `timeoutMs`.
 */
export function selectSecret(
  socket: Socket,
  trialServers: readonly Server[],
  timeoutMs: number,
  onSelected: (index: number) => void,
): void {
  if (trialServers.length === 0) {
    onSelected(0);
    return;
  }
  const chunks: Buffer[] = [];
  let rejectionCount = 0;
  let isFinished = false;
  const timer = setTimeout(() => socket.destroy(), timeoutMs).unref();
  const trials = trialServers.map((server, index) =>
    startTrial(server, (isAccepted) => {
      if (isAccepted) finishSelection(index);
      else if (++rejectionCount === trialServers.length) finishSelection(trialServers.length);
    }),
  );

  function forwardChunk(chunk: Buffer): void {
    chunks.push(chunk);
    if (socket.bytesRead > MAX_CLIENT_HELLO_BYTES) socket.destroy();
    else for (const trial of trials) trial.push(chunk);
  }

  function finishSelection(index: number): void {
    if (isFinished) return;
    isFinished = true;
    clearTimeout(timer);
    for (const trial of trials) trial.destroy();
    socket.pause().off("data", forwardChunk);
    if (!socket.readable) {
      socket.destroy();
      return;
    }
    socket.unshift(Buffer.concat(chunks.splice(0)));
    onSelected(index);
  }

  socket
    .on("data", forwardChunk)
    .on("error", () => socket.destroy())
    .once("close", () => finishSelection(trialServers.length))
    .resume();
}
