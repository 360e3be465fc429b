/** The child process of a test. Usage: `child.ts ROLE ADDRESS`. */
import cluster from "node:cluster";
import { once } from "node:events";
import { Duplex } from "node:stream";
import { createNode } from "../../../index.ts";
import { PROBE_V1 } from "../../../testing/probe.gen.ts";

const [role, address] = process.argv.slice(2);

const roles: Record<string, () => Promise<unknown>> = {
  async stdio() {
    const node = await createNode();
    node.serve(PROBE_V1, { ECHO: (blob) => blob });
    node.accept(Duplex.from({ readable: process.stdin, writable: process.stdout }));
  },

  /** Sends 50 one-way messages, and exits without closing the node. */
  async fewMessages() {
    const probe = (await createNode()).client(PROBE_V1, address);
    for (let n = 0; n < 50; n++) probe.NOTE.message(n);
  },

  async unprivileged() {
    const probe = (await createNode()).client(PROBE_V1, address);
    if (process.getuid?.() === 0) process.setuid?.(65_534);
    console.log(await probe.WORK(0));
  },

  /** Each worker listens, and reports its addresses and the source port that the server at `address` observes. */
  async cluster() {
    if (cluster.isPrimary) {
      const workers = [cluster.fork(), cluster.fork()];
      console.log(
        JSON.stringify(await Promise.all(workers.map(async (each) => (await once(each, "message"))[0]))),
      );
      return;
    }
    const node = await createNode({
      listen: ["udp://127.0.0.1:0", "tcp://127.0.0.1:0"],
      reservedPort: false,
    });
    const id = cluster.worker?.id as number;
    node.serve(PROBE_V1, { WORK: () => id });
    process.send?.({ id, addresses: node.addresses, port: await node.client(PROBE_V1, address).WORK(0) });
  },
};

await roles[role]();
