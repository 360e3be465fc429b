/** The ics-rpc process of a test, in a network namespace: `peer.ts ROLE ARGUMENT...`. Prints one line of JSON. */
import { once } from "node:events";
import { createNode, discover, type RpcError } from "../../../src/index.ts";
import { createEntry } from "../../../src/rpcbind/entries.ts";
import { PMAP_V2, RPCB_V3, RPCB_V4 } from "../../../src/rpcbind/rpcbind.gen.ts";
import { PROBE_V1 } from "../../../src/testing/probe.gen.ts";

const [role, ...addresses] = process.argv.slice(2);
const node = await createNode({ listen: role === "serveProbe" ? addresses : [] });

const printJson = (value: unknown) => console.log(JSON.stringify(value));
const collectResults = (calls: Promise<unknown>[]) =>
  Promise.all(calls.map((call) => call.catch((error: RpcError) => error.code)));

const roles: Record<string, () => Promise<unknown>> = {
  /** Serves until standard input ends. */
  async serveProbe() {
    node.serve(PROBE_V1, { ADD: (a, b) => a + b });
    await node.register();
    printJson(node.addresses);
    await once(process.stdin.resume(), "end");
  },

  async callAdd() {
    printJson(await collectResults(addresses.map((address) => node.client(PROBE_V1, address).ADD(2, 3))));
  },

  async modifyEntries() {
    const entry = createEntry({ program: 7, version: 1 }, "tcp", "0.0.0.0.8.1");
    const calls = addresses.flatMap((address) => [
      ...[RPCB_V3, RPCB_V4].flatMap((version) => {
        const rpcb = node.client(version, address);
        return [rpcb.SET(entry), rpcb.UNSET(createEntry(PROBE_V1, ""))];
      }),
      node.client(PMAP_V2, address).PMAP_SET({ prog: 7, vers: 1, prot: 6, port: 2049 }),
      node.client(PMAP_V2, address).PMAP_UNSET({ prog: PROBE_V1.program, vers: 1, prot: 0, port: 0 }),
    ]);
    printJson(await collectResults(calls));
  },

  async queryEntries() {
    const rpcb = node.client(RPCB_V4, addresses[0]);
    const request = createEntry(PROBE_V1, "udp");
    const pmap = node.client(PMAP_V2, addresses[0]);
    printJson(
      await collectResults([rpcb.GETADDR(request), rpcb.GETADDRLIST(request), rpcb.DUMP(), pmap.PMAP_DUMP()]),
    );
  },

  async discoverServers() {
    printJson(await discover(PROBE_V1));
  },
};

await roles[role]();
await node.close();
