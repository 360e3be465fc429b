import { OWN_UNITS } from "./testing/own-units.ts";
import { describeWith, RPCGEN } from "./testing/peers.ts";
import { testUnitsRoundTrip } from "./testing/real-units.ts";

// own-files.test.ts has every-type.x.
describeWith(RPCGEN, "the project's own .x files, compared with C", () =>
  testUnitsRoundTrip(
    OWN_UNITS.filter(({ name }) => name !== "every-type"),
    100,
  ),
);
