import { writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { describe, expect, test } from "vitest";
import { createTempFile } from "../../src/cli/testing/icsctl.ts";
import { PROBE_V1 } from "../../src/testing/probe.gen.ts";
import { describeInNamespace, Namespace, RPCBIND } from "../testing/namespace.ts";
import { RPCGEN } from "../testing/peers.ts";
import {
  BINDERS,
  createHost,
  PROGRAM,
  runPeer,
  runRpcinfo,
  startServer,
  testRegistration,
} from "./testing/hosts.ts";

async function createNeighbor(host: Namespace) {
  const neighbor = await Namespace.create();
  await host.connect("10.9.0.1/24", neighbor, "10.9.0.2/24");
  return neighbor;
}

/** Builds a server with rpcgen's generated `main`, which registers itself. Returns the executable's path. */
async function buildCServer(host: Namespace) {
  const add = `int ADD(int, int) = ${PROBE_V1.procedures.ADD.number};`;
  const directory = dirname(
    createTempFile("add.x", `program P { version V { ${add} } = 1; } = ${PROGRAM};\n`),
  );
  writeFileSync(
    join(directory, "add.c"),
    `#include "add.h"
     int *add_1_svc(int a, int b, struct svc_req *request) { static int sum; sum = a + b; return &sum; }\n`,
  );
  const build =
    'cd "$0" && rpcgen -N add.x && cc -I/usr/include/tirpc add.c add_svc.c add_xdr.c -ltirpc -o add';
  await host.runChecked(["sh", "-c", build, directory]);
  return join(directory, "add");
}

describeInNamespace({ ...RPCBIND, ...RPCGEN }, "binding", () => {
  describe("through icsctl portmap", () => testRegistration("icsctl portmap"));

  describe.each(Object.keys(BINDERS))("through %s", (binder) => {
    test("rpcgen's server replaces our entry, our client calls that server, and our server replaces the entry again", async () => {
      const host = await createHost(binder);
      const close = await startServer(host, ["tcp://127.0.0.1:4001"]);
      host.spawn([await buildCServer(host)]);
      await host.retryUntilSuccess(["sh", "-c", `rpcinfo -p | grep -v ' 4001' | grep '${PROGRAM}.*tcp'`]);
      await close();
      expect(await runPeer(host, "callAdd", "tcp://127.0.0.1", "udp://127.0.0.1")).toEqual([5, 5]);
      await startServer(host, ["tcp://127.0.0.1:4003"]);
      expect((await runRpcinfo(host, "-p")).match(new RegExp(`${PROGRAM}.*`, "g"))).toEqual([
        expect.stringMatching(/tcp +4003/),
      ]);
    });

    test("with no Unix socket, our server registers and unregisters over loopback", async () => {
      const host = await createHost(binder);
      await host.runChecked(["rm", "/run/rpcbind.sock"]);
      const close = await startServer(host);
      expect(await runRpcinfo(host, "-p 127.0.0.1")).toContain(PROGRAM);
      await close();
      expect(await runRpcinfo(host, "-p 127.0.0.1")).not.toContain(PROGRAM);
    });

    test("another host discovers our server by broadcast and calls it, but cannot modify entries", async () => {
      const host = await createHost(binder);
      const [neighbor] = await Promise.all([createNeighbor(host), startServer(host)]);
      expect(await runPeer(neighbor, "discoverServers")).toEqual(["tcp://10.9.0.1:4001"]);
      const before = await runRpcinfo(neighbor, "10.9.0.1");
      const addresses = ["tcp://10.9.0.1", "udp://10.9.0.1"];
      const changes = await runPeer(
        neighbor,
        "modifyEntries",
        ...addresses.map((address) => `${address}:111`),
      );
      expect(changes).toEqual(Array(12).fill("AUTH_ERROR"));
      expect(await runRpcinfo(neighbor, "10.9.0.1")).toBe(before);
      expect(await runPeer(neighbor, "callAdd", ...addresses)).toEqual([5, 5]);
      for (const flag of ["-t", "-u"]) {
        expect(await runRpcinfo(neighbor, `${flag} 10.9.0.1 ${PROGRAM}`)).toContain("ready and waiting");
      }
    });
  });

  test("over UDP, icsctl portmap returns a routable address to another host, and rejects its list requests", async () => {
    const host = await createHost("icsctl portmap");
    const [neighbor] = await Promise.all([createNeighbor(host), startServer(host)]);
    expect(await runPeer(neighbor, "queryEntries", "udp://10.9.0.1:111")).toEqual([
      "10.9.0.1.15.162",
      ...Array(3).fill("AUTH_ERROR"),
    ]);
  });
});
