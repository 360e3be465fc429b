import { once } from "node:events";
import { connect, createServer } from "node:net";
import { pipeline } from "node:stream";

/**
 * Starts a TCP proxy to the loopback address `target`. `close()` returns the bytes captured in both directions.
 */
export async function startCaptureProxy(target) {
  const { protocol, hostname, port } = new URL(target);
  const recordings = [];
  const server = createServer({ allowHalfOpen: true }, (inbound) => {
    const outbound = connect({ host: hostname, port, allowHalfOpen: true });
    for (const socket of [inbound, outbound]) {
      const chunks = [];
      recordings.push(chunks);
      socket.on("data", (chunk) => chunks.push(chunk));
    }
    pipeline(inbound, outbound, inbound, () => {});
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return {
    address: `${protocol}//127.0.0.1:${server.address().port}`,
    async close() {
      await once(server.close(), "close");
      return Buffer.concat(recordings.flat());
    },
  };
}
