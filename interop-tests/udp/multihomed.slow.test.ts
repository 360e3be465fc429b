import { expect, test } from "vitest";
import { PROBE_V1 } from "../../src/testing/probe.gen.ts";
import { describeInNamespace, getNodeCommand, Namespace, RPCBIND } from "../testing/namespace.ts";

const createCommand = (args: string) =>
  getNodeCommand(new URL("testing/peer.ts", import.meta.url), ...args.split(" "));
const runPeer = async (host: Namespace, args: string) =>
  JSON.parse(await host.runChecked(createCommand(args)));
const startPeer = (host: Namespace, args: string) => host.spawn(createCommand(args)).readLine();
const runShell = (host: Namespace, script: string) => host.runChecked(["sh", "-ec", script]);

async function createHosts() {
  const [server, client] = await Promise.all([Namespace.create(), Namespace.create()]);
  await server.connect("10.9.0.1/24", client, "10.9.0.2/24");
  await runShell(server, "ip address add 10.9.0.3/24 dev eth0");
  return { server, client };
}

describeInNamespace({ ...RPCBIND, ss: "iproute2" }, "UDP on a host with several addresses", () => {
  test.each(["0.0.0.0", "[::]"])(
    "%s replies from the called address as addresses change, and keeps its port",
    async (wildcard) => {
      const { server, client } = await createHosts();
      await startPeer(server, `serve udp://${wildcard}:4000`);
      await runShell(server, "ip address add 10.9.0.4/24 dev eth0");
      // One reply cache serves all sockets, so the call runs once.
      expect(await runPeer(client, "callConnected 10.9.0.4 10.9.0.3 10.9.0.1")).toEqual([1, 1, 1]);
      const ping = await runShell(client, `rpcinfo -T udp -a 10.9.0.3.15.160 ${PROBE_V1.program} 1`);
      expect(ping).toMatch(/ready and waiting/);
      expect(await runPeer(server, "callTwice udp://127.0.0.2:4000")).toEqual([2, 3]);
      for (const host of [wildcard, "10.9.0.3"])
        expect((await server.run(createCommand(`serve udp://${host}:4000`))).stderr).toMatch(/EADDRINUSE/);
      await runShell(server, "ss -uln | grep -F 10.9.0.4; ip address del 10.9.0.4/24 dev eth0");
      await server.retryUntilSuccess(["sh", "-c", "! ss -uln | grep -F 10.9.0.4"]);
    },
  );

  test("[::] replies from each IPv6 address, link-local ones included", async () => {
    const { server, client } = await createHosts();
    await runShell(client, "for ip in fd00::9 fe80::9; do ip address add $ip/64 dev eth0 nodad; done");
    await startPeer(server, "serve udp://[::]:4000");
    await runShell(
      server,
      "for ip in fd00::1 fd00::2 fe80::1 fe80::2; do ip address add $ip/64 dev eth0 nodad; done",
    );
    expect(await runPeer(client, "callConnected fd00::1 fd00::2")).toEqual([1, 1]);
    expect(await runPeer(client, "callConnected fe80::1%eth0 fe80::2%eth0")).toHaveLength(2);
  });

  test("our client accepts a reply from another address, then prefers that one, and detects a closed port", async () => {
    const { server, client } = await createHosts();
    await runShell(server, "ip address add 10.9.0.4/24 dev eth0");
    await startPeer(server, "serveFromOtherAddresses 10.9.0.1 10.9.0.3 10.9.0.4");
    expect(await runPeer(client, "callTwice udp://10.9.0.1:4000")).toEqual([0, 0]);
    expect(await runPeer(client, "callTwice udp://10.9.0.1:4001")).toEqual(["NODE_DOWN", "NODE_DOWN"]);
  });

  test("a call to loopback accepts a reply only from loopback", async () => {
    const { server } = await createHosts();
    await startPeer(server, "serveFromOtherAddresses 127.0.0.2 10.9.0.3 127.0.0.3");
    expect(await runPeer(server, "callTwice udp://127.0.0.2:4000")).toEqual([1, 1]);
  });

  test.each([
    [0, ["udp", "udp6"]],
    [1, ["udp6"]],
  ])("with bindv6only=%i, [::] is registered for %j", async (value, expected) => {
    const host = await Namespace.create();
    await runShell(host, `echo ${value} > /proc/sys/net/ipv6/bindv6only`);
    await host.startRpcbind();
    await startPeer(host, "serve udp://[::]:4000 register");
    const netids = new RegExp(`${PROBE_V1.program} +1 +(\\S+)`).exec(await runShell(host, "rpcinfo -s"))?.[1];
    expect(netids?.split(",").sort()).toEqual(expected);
  });
});
