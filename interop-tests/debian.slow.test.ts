import { DEBIAN_FILES, DEBIAN_UNITS } from "./testing/debian.ts";
import { describeWith, RPCGEN } from "./testing/peers.ts";
import { testUnitsCompile, testUnitsRoundTrip } from "./testing/real-units.ts";

describeWith(DEBIAN_FILES, "Debian's .x files", () => testUnitsCompile(DEBIAN_UNITS));

describeWith({ ...DEBIAN_FILES, ...RPCGEN }, "Debian's .x files, compared with C", () =>
  testUnitsRoundTrip(DEBIAN_UNITS, 20),
);
