import { afterAll, beforeAll, expect, test } from "vitest";
import { type Kdc, startKdc } from "../testing/kdc.ts";
import { describeWith } from "../testing/peers.ts";
import { buildGssPeers, GSS_PEERS, PROTECTIONS } from "./testing/c-peers.ts";

describeWith(GSS_PEERS, "libtirpc's RPCSEC_GSS client and server", () => {
  let kdc: Kdc;
  let peers: ReturnType<typeof buildGssPeers>;
  beforeAll(async () => {
    kdc = await startKdc();
    peers = buildGssPeers();
  });
  afterAll(async () => {
    peers.remove();
    await kdc.stop();
  });

  test.each(PROTECTIONS)("call each other over TCP and UDP with %s", async (protection) => {
    const { tcp, udp } = await peers.startServer();
    for (const address of [tcp, udp])
      expect(await peers.runClient(address, protection), address).toEqual({
        add: "5",
        whoami: "alice@ICS.TEST",
        echo: "equal",
      });
  });
});
