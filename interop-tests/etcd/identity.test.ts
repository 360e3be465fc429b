import { expect, test } from "vitest";
import { createAuthority, OPENSSL } from "../../src/testing/authority.ts";
import { expectRpcError, startNode } from "../../src/testing/nodes.ts";
import { PROBE_V1 } from "../../src/testing/probe.gen.ts";
import { ETCD, startFilteringProxy } from "../testing/etcd.ts";
import { describeWith } from "../testing/peers.ts";
import { setUpCluster, waitForAgreement } from "./testing/cluster.ts";

describeWith({ ...ETCD, ...OPENSSL }, "node identity with etcd and mutual TLS", () => {
  const fixture = setUpCluster();

  test("a member that joins or moves is served under its number, even by a node whose view is behind", async () => {
    const authority = createAuthority();
    const startMember = async (
      id: number,
      host: string,
      certifiedHost = host,
      endpoint = fixture.etcd.url,
    ) => {
      const node = await startNode({
        id,
        listen: [`ics://${host}:0`],
        etcd: { endpoints: [endpoint], cluster: fixture.cluster },
        tls: authority.issueCertificate(certifiedHost),
      });
      return node.on("fault", () => {});
    };
    const proxy = await startFilteringProxy(fixture.etcd.port);
    const server = await startMember(1, "127.0.0.1", "127.0.0.1", proxy.url);
    server.serve(PROBE_V1, { WORK: (_value, { peer }) => peer.id ?? -1 });
    for (const host of ["127.0.0.2", "127.0.0.3"]) {
      proxy.blockRequests(/watch/);
      const member = await startMember(2, host);
      const call = member.client(PROBE_V1, 1).WORK(0);
      proxy.blockRequests();
      expect(await call).toBe(2);
      await member.close();
    }
    const mismatched = await startMember(3, "127.0.0.4", "127.0.0.2");
    await waitForAgreement([server, mismatched], [1, 3]);
    expect((await expectRpcError(mismatched.client(PROBE_V1, 1).WORK(0))).reason).toMatch(
      /claims to be node 3/,
    );
  });
});
