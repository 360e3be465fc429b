/** One process of a test, in a network namespace: `peer.ts ROLE ARGUMENT...`. Prints one line of JSON. */
import { createSocket } from "node:dgram";
import { once } from "node:events";
import { isIPv6 } from "node:net";
import { createNode, type RpcError } from "../../../src/index.ts";
import { PROBE_V1 } from "../../../src/testing/probe.gen.ts";

const PORT = 4000;
const [role, ...args] = process.argv.slice(2);
const encodeWords = (words: number[]) => Buffer.from(Uint32Array.from(words).buffer).swap32();

async function bindSocket(address: string) {
  const socket = createSocket("udp4").bind(PORT, address);
  await once(socket, "listening");
  return socket;
}

const roles: Record<string, () => Promise<unknown>> = {
  async serve() {
    let runCount = 0;
    const node = await createNode({ listen: [args[0]] });
    node.serve(PROBE_V1, { WORK: () => ++runCount });
    if (args[1] === "register") await node.register();
    return node.addresses;
  },

  /** Sends the same call from one port to each address, on a connected socket, and returns the results. */
  async callConnected() {
    const results: number[] = [];
    for (const address of args) {
      const socket = createSocket(isIPv6(address) ? "udp6" : "udp4").bind(5000);
      socket.connect(PORT, address);
      await once(socket, "connect");
      const call = encodeWords([
        1,
        0,
        2,
        PROBE_V1.program,
        1,
        PROBE_V1.procedures.WORK.number,
        0,
        0,
        0,
        0,
        0,
      ]);
      const timer = setInterval(() => socket.send(call), 50);
      const [reply] = await once(socket, "message", { signal: AbortSignal.timeout(3000) });
      results.push(reply.readInt32BE(24));
      clearInterval(timer);
      socket.close();
    }
    return results;
  },

  /**
   * Receives on the first address, and replies from each other address with that address's index. The order of the
   * replies is reversed after the first call.
   */
  async serveFromOtherAddresses() {
    const [receiver, ...senders] = await Promise.all(args.map(bindSocket));
    let callCount = 0;
    receiver.on("message", (call, { address, port }) => {
      const entries = [...senders.entries()];
      for (const [index, sender] of callCount++ === 0 ? entries : entries.reverse())
        sender.send(encodeWords([call.readUInt32BE(), 1, 0, 0, 0, 0, index]), port, address);
    });
    return "ready";
  },

  async callTwice() {
    const node = await createNode({ limits: { timeoutMs: 3000 } });
    const probe = node.client(PROBE_V1, args[0]);
    const callOnce = () => probe.WORK(0).catch((error: RpcError) => error.code);
    const results = [await callOnce(), await callOnce()];
    await node.close();
    return results;
  },
};

console.log(JSON.stringify(await roles[role]()));
