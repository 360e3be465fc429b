import { randomUUID } from "node:crypto";
import { tmpdir } from "node:os";
import { describeWithIpv6 } from "../../../interop-tests/testing/peers.ts";
import { testConformance } from "../../testing/conformance.ts";

testConformance("tcp://", { listen: () => "tcp://127.0.0.1:0", ics: false });
testConformance("udp://", { listen: () => "udp://127.0.0.1:0", ics: false, datagrams: true });
testConformance("unix://", { listen: () => `unix://${tmpdir()}/${randomUUID()}.sock`, ics: false });

describeWithIpv6("over IPv6", () => {
  testConformance("tcp://", { listen: () => "tcp://[::1]:0", ics: false });
  testConformance("udp://", { listen: () => "udp://[::1]:0", ics: false, datagrams: true });
});
