import { testConformance } from "../../testing/conformance.ts";
import { ICS_LOOPBACK } from "../../testing/nodes.ts";

testConformance("ics://", { listen: () => ICS_LOOPBACK, ics: true });
testConformance("ics:// with a secret", {
  listen: () => ICS_LOOPBACK,
  options: { secret: "0123456789abcdef" },
  ics: true,
});
