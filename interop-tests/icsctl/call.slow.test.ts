import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { ICSCTL, runIcsctl } from "../../src/cli/testing/icsctl.ts";
import { buildCPrograms } from "../legacy/testing/c-programs.ts";
import { DEBIAN_FILES } from "../testing/debian.ts";
import { describeInNamespace, getNodeCommand, Namespace, RPCBIND } from "../testing/namespace.ts";
import { describeWith, RPCGEN } from "../testing/peers.ts";

const LEGACY = ["x", "svc"].flatMap((extension) => [
  "--idl",
  join(import.meta.dirname, `../legacy/legacy.${extension}`),
]);

describeWith(RPCGEN, "icsctl call and a C server", () => {
  let programs: ReturnType<typeof buildCPrograms>;
  beforeAll(() => {
    programs = buildCPrograms();
  });
  afterAll(() => programs.remove());

  test.each(["tcp", "udp"] as const)(
    "arguments, credentials and messages are transmitted over %s",
    async (scheme) => {
      const address = (await programs.startServer())[scheme];
      const runCall = (...args: string[]) => runIcsctl(["call", address, ...args, ...LEGACY]);
      const getCallResult = async (...args: string[]) => JSON.parse((await runCall(...args)).stdout);
      expect(await getCallResult("LABEL", '"a b"', "-7", '"-9007199254740993"')).toBe(
        "a b/-7/-9007199254740993",
      );
      expect(await getCallResult("WHOAMI", ..."--uid 0 --gid 6 --gids 7,8 --machine m".split(" "))).toEqual({
        machine: "m",
        uid: 0,
        gid: 6,
        gids: [7, 8],
      });
      expect(await runCall("WHOAMI")).toEqual({
        status: 1,
        stdout: "",
        stderr: expect.stringContaining("AUTH_ERROR"),
      });
      expect(await runCall("NOTE", "0")).toEqual({ status: 0, stdout: "", stderr: "" });
      expect(await getCallResult("TALLY")).toEqual({ notes: 1, misplaced: 0 });
    },
  );
});

describeInNamespace({ ...RPCBIND, ...DEBIAN_FILES }, "icsctl call and the real rpcbind", () => {
  test("Debian's rpcb_prot.x suffices to register a program and look it up", async () => {
    const host = await Namespace.create();
    await host.startRpcbind();
    const idl = ["--idl", "/usr/include/tirpc/rpc/rpcb_prot.x"];
    const runCall = async (...args: string[]) =>
      JSON.parse(await host.runChecked(getNodeCommand(ICSCTL, "call", ...args, ...idl)));
    const entry = { r_prog: 400_123, r_vers: 2, r_netid: "udp", r_addr: "127.0.0.1.15.160", r_owner: "" };
    const json = JSON.stringify(entry);
    expect(await runCall("unix:///run/rpcbind.sock", "RPCBVERS4.RPCBPROC_SET", json)).toBe(true);
    expect(await host.runChecked(["rpcinfo", "-p", "127.0.0.1"])).toMatch(/400123 +2 +udp +4000/);
    expect(await runCall("udp://127.0.0.1:111", "RPCBVERS.RPCBPROC_GETADDR", json)).toBe(entry.r_addr);
    expect(await runCall("tcp://127.0.0.1", "RPCBVERS4.RPCBPROC_DUMP")).toContainEqual({
      rpcb_map: { ...entry, r_owner: "superuser" },
    });
  });
});
