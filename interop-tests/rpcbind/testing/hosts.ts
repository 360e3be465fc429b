import { expect, test } from "vitest";
import { ICSCTL } from "../../../src/cli/testing/icsctl.ts";
import { PROBE_V1 } from "../../../src/testing/probe.gen.ts";
import { getNodeCommand, Namespace } from "../../testing/namespace.ts";

export const PROGRAM = String(PROBE_V1.program);
const WILDCARD_ADDRESSES = ["tcp://[::]:4001", "udp://[::]:4002"];
const PORTLESS_ADDRESSES = ["tcp://127.0.0.1", "udp://localhost", "tcp://[::1]", "udp://[::1]"];

const getPeerCommand = (...args: string[]) => getNodeCommand(new URL("peer.ts", import.meta.url), ...args);
export const runPeer = async (host: Namespace, ...args: string[]) =>
  JSON.parse(await host.runChecked(getPeerCommand(...args)));
export const runRpcinfo = (host: Namespace, args: string) => host.runChecked(["rpcinfo", ...args.split(" ")]);

export const BINDERS: Record<string, (host: Namespace) => Promise<unknown>> = {
  "the real rpcbind": (host) => host.startRpcbind(),
  "icsctl portmap": (host) => host.spawn(getNodeCommand(ICSCTL, "portmap")).readLine(),
};

export async function createHost(binder: string) {
  const host = await Namespace.create();
  await BINDERS[binder](host);
  return host;
}

/** Starts and registers our server. Returns a function that closes the server. */
export async function startServer(host: Namespace, listen = WILDCARD_ADDRESSES) {
  const { child, exited, readLine } = host.spawn(getPeerCommand("serveProbe", ...listen));
  await readLine();
  return async () => {
    child.stdin.end();
    expect(await exited).toBe(0);
  };
}

/** Defines the test of registration, lookup and unregistration through `binder`, a key of `BINDERS`. */
export function testRegistration(binder: string) {
  test("rpcinfo lists and pings our server, and our client resolves its address, until the server closes", async () => {
    const host = await createHost(binder);
    const close = await startServer(host);
    const ports = await runRpcinfo(host, "-p 127.0.0.1");
    expect(ports).toMatch(new RegExp(`${PROGRAM} +1 +tcp +4001\\s+${PROGRAM} +1 +udp +4002`));
    for (const args of ["-s", "-s 127.0.0.1"]) {
      const netids = new RegExp(`${PROGRAM} +1 +(\\S+)`).exec(await runRpcinfo(host, args))?.[1];
      expect(netids?.split(",").sort()).toEqual(["tcp", "tcp6", "udp", "udp6"]);
    }
    for (const via of ["-t 127.0.0.1", "-u 127.0.0.1", "-T tcp localhost", "-T tcp6 ::1", "-T udp6 ::1"]) {
      expect(await runRpcinfo(host, `${via} ${PROGRAM}`)).toBe(
        `program ${PROGRAM} version 1 ready and waiting\n`,
      );
    }
    expect(await runRpcinfo(host, `-T tcp -l 127.0.0.1 ${PROGRAM} 1`)).toMatch(
      /inet\/udp\/clts +127.0.0.1.15.162/,
    );
    expect(await host.runChecked(getNodeCommand(ICSCTL, "info", "::1"))).toMatch(
      / 1 +udp6 +udp:\/\/\[::\]:4002 /,
    );
    expect(await runPeer(host, "callAdd", ...PORTLESS_ADDRESSES)).toEqual([5, 5, 5, 5]);
    const nobody = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"];
    expect(await host.runChecked([...nobody, "rpcinfo", "-s"])).toContain(PROGRAM);
    await close();
    expect(await runRpcinfo(host, "-s")).not.toContain(PROGRAM);
    expect(await runPeer(host, "callAdd", ...PORTLESS_ADDRESSES)).toEqual(
      PORTLESS_ADDRESSES.map(() => "PROG_UNAVAIL"),
    );
  });
}
