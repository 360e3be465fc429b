import { expect, onTestFinished, test } from "vitest";
import { startPair } from "../../src/testing/nodes.ts";
import { PROBE_V1 } from "../../src/testing/probe.gen.ts";
import { createCredentials } from "../../src/transport/onc/tls/testing/credentials.ts";
import { OPENSSL, TLS_LOOPBACK } from "../../src/transport/onc/tls/testing/peers.ts";
import { GSS_PEERS } from "../gss/testing/c-peers.ts";
import { SERVICE, startKdc } from "../testing/kdc.ts";
import { describeWith } from "../testing/peers.ts";

describeWith({ ...GSS_PEERS, ...OPENSSL }, "RPCSEC_GSS inside TLS", () => {
  test("a handler sees both the principal and the certificate", async () => {
    const kdc = await startKdc();
    onTestFinished(() => kdc.stop());
    const tls = createCredentials();
    const identities = [];
    const { app, address } = await startPair(
      { WORK: (_n, { principal, peer }) => identities.push([principal, peer.certificate.subject]) },
      { listen: [TLS_LOOPBACK], tls, gss: { service: SERVICE } },
      { tls },
    );
    await app.client(PROBE_V1, address, { auth: { gss: { service: SERVICE } } }).WORK(0);
    expect(identities).toEqual([["alice@ICS.TEST", "CN=node"]]);
  });
});
