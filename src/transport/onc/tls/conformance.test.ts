import { describeWith, describeWithIpv6 } from "../../../../interop-tests/testing/peers.ts";
import { testConformance } from "../../../testing/conformance.ts";
import { startNode } from "../../../testing/nodes.ts";
import { testOwnership } from "../../../testing/ownership/property.ts";
import { PROBE_V1 } from "../../../testing/probe.gen.ts";
import { createCredentials } from "./testing/credentials.ts";
import { OPENSSL, TLS_LOOPBACK } from "./testing/peers.ts";

describeWith(OPENSSL, "RPC over TLS", () => {
  const options = { tls: createCredentials() };
  testConformance("tls://", { listen: () => TLS_LOOPBACK, options, ics: false });

  describeWithIpv6("over IPv6", () => {
    testConformance("tls://", { listen: () => "tls://[::1]:0", options, ics: false });
  });

  for (const [front, back] of [
    ["tls", "tcp"],
    ["tcp", "tls"],
  ]) {
    testOwnership(`a gateway from ${front}:// to ${back}://`, {
      async startNodes(serverOptions, appOptions) {
        const server = await startNode({ listen: [`${back}://127.0.0.1:0`], ...options, ...serverOptions });
        const gateway = await startNode({ listen: [`${front}://127.0.0.1:0`], ...options });
        gateway.forward(PROBE_V1, server.addresses[0]);
        return { server, app: await startNode({ ...options, ...appOptions }), address: gateway.addresses[0] };
      },
    });
  }
});
