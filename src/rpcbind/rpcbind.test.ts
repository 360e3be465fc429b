import { createSocket } from "node:dgram";
import { once } from "node:events";
import { describe, expect, onTestFinished, test } from "vitest";
import { describeWithIpv6 } from "../../interop-tests/testing/peers.ts";
import { runIcsctl, startIcsctl } from "../cli/testing/icsctl.ts";
import { discover, listPrograms, servePortmapper } from "../index.ts";
import { createMemoryAddress, createRange, expectRpcError, startNode } from "../testing/nodes.ts";
import { PROBE_V1, SIDE_V2 } from "../testing/probe.gen.ts";
import { createEntry } from "./entries.ts";
import { findPort } from "./lookup.ts";
import { PMAP_V2, RPCB_V3, RPCB_V4, RPCBPROG } from "./rpcbind.gen.ts";

const [TCP, UDP] = ["tcp://127.0.0.1:0", "udp://127.0.0.1:0"];
const parsePort = (address: string) => Number(new URL(address).port);
const findProbePort = (port: number, protocol: "tcp" | "udp" = "tcp", host = "127.0.0.1") =>
  findPort(port, protocol, host, PROBE_V1, new AbortController().signal);

/** Starts a node that serves nothing yet. */
async function startRpcbindNode(listen = [TCP]) {
  const rpcbindNode = await startNode({ listen });
  const [address] = rpcbindNode.addresses;
  return { binder: rpcbindNode, address, rpcbindPort: parsePort(address) };
}

/** Starts the embedded portmapper, serving only `versions`. */
async function startPortmapper(listen = [TCP], versions = [2, 3, 4]) {
  const started = await startRpcbindNode(listen);
  const { binder: rpcbindNode, address } = started;
  servePortmapper({
    addresses: rpcbindNode.addresses,
    serve: (service, handlers) => versions.includes(service.version) && rpcbindNode.serve(service, handlers),
  });
  const app = await startNode({ rpcbindPort: started.rpcbindPort });
  const listUserPrograms = async () =>
    (await listPrograms(address)).filter(({ program }) => program !== RPCBPROG);
  return { ...started, app, listed: listUserPrograms, rpcb: app.client(RPCB_V4, address) };
}

async function startServer(rpcbindPort: number, listen = [TCP, UDP]) {
  const server = await startNode({ listen, rpcbindPort });
  server.serve(PROBE_V1, { ADD: (a, b) => a + b });
  return server;
}

describe.each([4, 3, 2])("with a portmapper that supports only version %i", (version) => {
  test("a server is resolved from its host name, from register() until close()", async () => {
    const { app, rpcbindPort, listed: listUserPrograms } = await startPortmapper([TCP], [version]);
    expect(await expectRpcError(findProbePort(rpcbindPort))).toMatchObject({
      code: "PROG_UNAVAIL",
      mayHaveRun: false,
    });
    const server = await startServer(rpcbindPort);
    await server.register();
    expect((await listUserPrograms()).map(({ netid, address }) => [netid, parsePort(address)])).toEqual([
      ["tcp", parsePort(server.addresses[0])],
      ["udp", parsePort(server.addresses[1])],
    ]);
    expect(await app.client(PROBE_V1, "tcp://localhost").ADD(2, 3)).toBe(5);
    await server.close();
    expect(await listUserPrograms()).toEqual([]);
  });

  test("a second server replaces the entries, and closing the first server does not remove them", async () => {
    const { rpcbindPort, listed: listUserPrograms } = await startPortmapper([TCP], [version]);
    const [old, next] = [await startServer(rpcbindPort), await startServer(rpcbindPort, [TCP])];
    await old.register();
    await next.register(PROBE_V1);
    await old.close();
    expect((await listUserPrograms()).map(({ address }) => parsePort(address))).toEqual([
      parsePort(next.addresses[0]),
    ]);
  });
});

describe("lookup", () => {
  test.each(["0.0.0.0.8.1", "127.9.9.9.8.1", "::.8.1"])(
    "%s means port 2049 of the queried host",
    async (response) => {
      const { binder: rpcbindNode, rpcbindPort } = await startRpcbindNode();
      rpcbindNode.serve(RPCB_V4, { GETADDR: () => response });
      expect(await findProbePort(rpcbindPort)).toEqual({ host: "127.0.0.1", port: 2049 });
    },
  );

  test.each([
    ["0.0.0.0.0.0", "PROG_UNAVAIL", "not registered"],
    ["0.0.0.0.256.1", "NODE_DOWN", "invalid address"],
    ["nonsense", "NODE_DOWN", "invalid address"],
  ])("the response %s fails with %s", async (response, code, reason) => {
    const { binder: rpcbindNode, rpcbindPort } = await startRpcbindNode();
    rpcbindNode.serve(RPCB_V4, { GETADDR: () => response });
    expect(await expectRpcError(findProbePort(rpcbindPort))).toMatchObject({
      code,
      reason: expect.stringContaining(reason),
    });
  });

  describeWithIpv6("lookups over IPv6", () => {
    test("a UDP address is looked up over UDP, and an IPv6 one over IPv6", async () => {
      const { rpcb, rpcbindPort } = await startPortmapper(["udp://[::1]:0"]);
      await rpcb.SET(createEntry(PROBE_V1, "udp", "0.0.0.0.0.7"));
      await rpcb.SET(createEntry(PROBE_V1, "udp6", "::.0.9"));
      expect(await findProbePort(rpcbindPort, "udp", "::1")).toEqual({ host: "::1", port: 9 });
    });
  });

  test("a version that is not registered gets the server's own PROG_MISMATCH", async () => {
    const { app, rpcbindPort } = await startPortmapper();
    await (await startServer(rpcbindPort)).register();
    const call = app.client({ ...PROBE_V1, version: 9 }, "tcp://127.0.0.1").ADD(1, 1);
    expect(await expectRpcError(call)).toMatchObject({ code: "PROG_MISMATCH", low: 1, high: 1 });
  });

  test("a client looks up the new port of a restarted server", async () => {
    const { app, rpcbindPort } = await startPortmapper();
    const probe = app.client(PROBE_V1, "tcp://127.0.0.1");
    for (const n of createRange(2)) {
      const server = await startServer(rpcbindPort);
      await server.register();
      expect(await probe.ADD(n, 1)).toBe(n + 1);
      const down = new Promise((resolve) => app.on("down", resolve));
      await server.close();
      await down;
    }
  });
});

describe("register", () => {
  test("register() and a lookup both report an unreachable rpcbind", async () => {
    const { binder: rpcbindNode, rpcbindPort } = await startRpcbindNode();
    const server = await startServer(rpcbindPort);
    await rpcbindNode.close();
    await expect(server.register()).rejects.toThrow(
      /no rpcbind is reachable at tcp:.*icsctl portmap.*NODE_DOWN/,
    );
    await expect(server.client(PROBE_V1, "tcp://127.0.0.1").ADD(1, 1)).rejects.toThrow(/rpcbind.*NODE_DOWN/);
  });

  test("register() reports a missing service, a missing address and a closed node", async () => {
    const { app, rpcbindPort } = await startPortmapper();
    await expect(app.register()).rejects.toThrow("has no services");
    await expect(app.register(PROBE_V1)).rejects.toThrow("no tcp://, tls:// or udp:// address");
    const server = await startServer(rpcbindPort);
    const closed = server.close();
    await expect(server.register()).rejects.toThrow("CLOSED");
    await closed;
    await expect(startNode({ rpcbindPort: 0 })).rejects.toThrow("rpcbindPort");
  });

  test("close() during register() leaves no entry", async () => {
    const { rpcbindPort, listed: listUserPrograms } = await startPortmapper();
    const server = await startServer(rpcbindPort);
    await Promise.all([server.register(PROBE_V1, SIDE_V2), server.close()]);
    expect(await listUserPrograms()).toEqual([]);
  });

  test("a node may be its own portmapper", async () => {
    const { binder: rpcbindNode, rpcbindPort } = await startRpcbindNode();
    await rpcbindNode.close();
    const node = await startServer(rpcbindPort, [`tcp://127.0.0.1:${rpcbindPort}`]);
    servePortmapper(node);
    await node.register();
    expect(await node.client(PROBE_V1, "tcp://127.0.0.1").ADD(1, 1)).toBe(2);
    const faults: unknown[] = [];
    await node.on("fault", (fault) => faults.push(fault)).close();
    expect(faults).toEqual([]);
  });
});

describe("the embedded portmapper", () => {
  test("SET is rejected over ICS, even from this host", async () => {
    const {
      app,
      binder: rpcbindNode,
      listed: listUserPrograms,
    } = await startPortmapper([TCP, "ics://127.0.0.1:0", createMemoryAddress()]);
    for (const address of rpcbindNode.addresses.slice(1)) {
      const setEntry = app.client(RPCB_V3, address).SET(createEntry(PROBE_V1, "tcp", "0.0.0.0.8.1"));
      expect((await expectRpcError(setEntry)).code).toBe("AUTH_ERROR");
    }
    expect(await listUserPrograms()).toEqual([]);
  });

  test("a duplicate, malformed or oversized entry is rejected, as is a change to the portmapper's own entries", async () => {
    const { rpcb, listed: listUserPrograms } = await startPortmapper();
    const entry = createEntry(PROBE_V1, "tcp", "0.0.0.0.8.1");
    expect([await rpcb.SET(entry), await rpcb.SET(entry)]).toEqual([true, true]);
    for (const change of [
      { r_addr: "0.0.0.0.8.2" },
      { r_netid: "udp", r_addr: "nowhere" },
      { r_netid: "udp6" },
      { r_netid: "x".repeat(33) },
      { r_netid: "local", r_addr: "/".repeat(129) },
      { r_prog: RPCBPROG },
    ]) {
      expect(await rpcb.SET({ ...entry, ...change })).toBe(false);
    }
    expect(await rpcb.UNSET(createEntry(RPCB_V4, ""))).toBe(false);
    expect(await listUserPrograms()).toHaveLength(1);
  });

  test("the table holds at most 4,096 entries", async () => {
    const { rpcb, address } = await startPortmapper();
    const setEntry = (version: number) =>
      rpcb.SET(createEntry({ program: 7, version }, "tcp", "0.0.0.0.8.1"));
    expect((await Promise.all(createRange(4100).map(setEntry))).at(-1)).toBe(false);
    expect(await listPrograms(address)).toHaveLength(4096);
  });

  test("a wildcard is replaced by the dialled address, or else by an address that the caller can reach", async () => {
    const { rpcb } = await startPortmapper();
    await rpcb.SET(createEntry(PROBE_V1, "tcp", "0.0.0.0.8.1"));
    expect(await rpcb.GETADDR(createEntry(PROBE_V1, "tcp", "127.0.0.5.0.111"))).toBe("127.0.0.5.8.1");
    expect(await rpcb.GETADDR(createEntry(PROBE_V1, ""))).toBe("127.0.0.1.8.1");
    expect(await rpcb.GETVERSADDR(createEntry({ ...PROBE_V1, version: 9 }, "tcp"))).toBe("");
  });

  test.each([2, 3, 4])("CALLIT of version %i gets no reply", async (version) => {
    const { rpcbindPort } = await startPortmapper([UDP]);
    const socket = createSocket("udp4");
    onTestFinished(() => void socket.close());
    for (const procedure of [5, 0]) {
      const words = [procedure, 0, 2, RPCBPROG, version, procedure, 0, 0, 0, 0, RPCBPROG, 2, 0, 0];
      socket.send(Buffer.from(Uint32Array.from(words).buffer).swap32(), rpcbindPort, "127.0.0.1");
    }
    const [first] = await once(socket, "message");
    expect(first.readUInt32BE(0)).toBe(0);
  });
});

test("discover queries the given addresses, and is cancelled by its signal", async () => {
  const { app, address, rpcbindPort } = await startPortmapper([UDP]);
  await app.client(PMAP_V2, address).PMAP_SET({ prog: PROBE_V1.program, vers: 1, prot: 6, port: 2049 });
  const options = { addresses: ["127.0.0.1"], rpcbindPort };
  expect(
    await Promise.all([discover(PROBE_V1, options), discover(PROBE_V1, { ...options, protocol: "udp" })]),
  ).toEqual([["tcp://127.0.0.1:2049"], []]);
  await expect(discover(PROBE_V1, { ...options, signal: AbortSignal.abort() })).rejects.toThrow("CANCELLED");
  await expect(discover(PROBE_V1, { ...options, timeoutMs: Infinity })).rejects.toThrow("timeoutMs");
});

test("icsctl info lists the entries of icsctl portmap, and escapes control characters", async () => {
  const { child, nextLine, exited } = startIcsctl(["portmap", "--listen", TCP]);
  const address = await nextLine();
  const host = address.replace("tcp://", "");
  await (await startNode())
    .client(RPCB_V4, address)
    .SET(createEntry({ program: 7, version: 1 }, "\x9b", "\x1b[2J"));
  const { stdout } = await runIcsctl(["info", host]);
  expect(stdout).toMatch(new RegExp(`^ +100000 +4 +tcp +${address} +unknown$`, "m"));
  expect(stdout).toMatch(/\\u009b +\\u001b\[2J/);
  expect(JSON.parse((await runIcsctl(["info", host, "--json"])).stdout)).toEqual(await listPrograms(host));
  child.kill("SIGTERM");
  expect(await exited).toEqual([0, null]);
  expect(await runIcsctl(["info", host])).toMatchObject({
    status: 1,
    stderr: expect.stringContaining("NODE_DOWN"),
  });
});
