import { describe, expect, test } from "vitest";
import { describeWith, RPCGEN } from "../testing/peers.ts";
import { EXPECTED, setUpPrograms } from "./testing/scenario.ts";

describeWith(RPCGEN, "programs built with rpcgen and libtirpc", () => {
  const programs = setUpPrograms();

  describe.each(["tcp", "udp"])("over %s", (scheme) => {
    describe.each(["C", "our"])("%s client receives every result and error reply", (client) => {
      test.each(["C", "our"])("from %s server", async (server) => {
        const address = (await programs[server].startServer())[scheme];
        expect(await programs[client].runClient(address)).toEqual(EXPECTED[scheme]);
      });
    });
  });
});
