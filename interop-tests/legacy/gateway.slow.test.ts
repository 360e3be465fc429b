import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { startIcsctl } from "../../src/cli/testing/icsctl.ts";
import { describeWith, RPCGEN } from "../testing/peers.ts";
import { EXPECTED, setUpPrograms } from "./testing/scenario.ts";

const IDL = ["legacy.x", "legacy.svc"].flatMap((file) => ["--idl", join(import.meta.dirname, file)]);

function startGateway(scheme, target, options) {
  return startIcsctl([
    "gateway",
    "--listen",
    `${scheme}://127.0.0.1:0`,
    "--to",
    target,
    ...options,
  ]).nextLine();
}

describeWith(RPCGEN, "programs built with rpcgen and libtirpc", () => {
  const programs = setUpPrograms();

  describe.each(["tcp", "udp"])("over %s", (scheme) => {
    describe.each(["C", "our"])("%s client receives every result and error reply", (client) => {
      test.each([
        ["with", IDL],
        ["without", []],
      ])("from C server through two gateways %s --idl", async (_, options) => {
        const upstreamGateway = await startGateway("ics", (await programs.C.startServer())[scheme], options);
        const address = await startGateway(scheme, upstreamGateway, options);
        expect(await programs[client].runClient(address)).toEqual(EXPECTED[scheme]);
      });
    });
  });
});
