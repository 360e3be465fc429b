/** The ics-rpc process of a test, in a network namespace: `client.ts SCENARIO ARGUMENT`. Prints one line of JSON. */
import { execFileSync } from "node:child_process";
import { createNode } from "../../../src/index.ts";
import { createEntry } from "../../../src/rpcbind/entries.ts";
import { PMAP_V2, RPCB_V4 } from "../../../src/rpcbind/rpcbind.gen.ts";
import { PROBE_V1 } from "../../../src/testing/probe.gen.ts";

const [scenario, argument] = process.argv.slice(2);
const server = await createNode({ listen: ["tcp://127.0.0.1:4000", "udp://127.0.0.1:4000"] });
let receivedGids: readonly number[] | undefined;
server.serve(PROBE_V1, {
  WORK(_value, { peer, auth }) {
    receivedGids = auth?.gids;
    return Number(new URL(peer.address).port);
  },
  TOUCH() {},
});

async function createClient(protocol = "tcp") {
  const node = await createNode({ limits: { heartbeatMs: 200 } });
  return node.on("lost", () => {}).client(PROBE_V1, `${protocol}://127.0.0.1:4000`);
}

const scenarios: Record<string, () => Promise<unknown>> = {
  async getGroups() {
    const client = await createClient();
    const results = [];
    for (const auth of [{}, { uid: 5 }, { gid: 5 }]) {
      await client.WORK(0, { auth });
      results.push(receivedGids);
    }
    return results;
  },

  /** Opens clients until one gets an unreserved source port, and returns the reserved ports. */
  async getSourcePorts() {
    const ports: number[] = [];
    for (;;) {
      const port = await (await createClient(argument)).WORK(0);
      if (port > 1023) return ports;
      ports.push(port);
    }
  },

  /** Drops one flow's packets, and returns the source ports before and after. */
  async dropFlow() {
    const client = await createClient();
    const port = await client.WORK(0);
    const rules = `type filter hook input priority 0; tcp sport ${port} drop; tcp dport ${port} drop;`;
    execFileSync("nft", [`table ip test { chain input { ${rules} }; }`]);
    if (argument === "message") await client.TOUCH.message();
    for (let attempt = 0; attempt < 50; attempt++) {
      const newPort = await client.WORK(0, { timeoutMs: 100 }).catch(() => undefined);
      if (newPort) return [port, newPort];
    }
    return [port];
  },

  async unsetEntries() {
    const address = "tcp://127.0.0.1:111";
    return [
      await server.client(RPCB_V4, address).UNSET(createEntry(PROBE_V1, "")),
      await server.client(PMAP_V2, address).PMAP_UNSET({ prog: 7, vers: 1, prot: 6, port: 0 }),
    ];
  },
};

console.log(JSON.stringify(await scenarios[scenario]()));
process.exit();
