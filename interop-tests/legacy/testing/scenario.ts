import { beforeAll } from "vitest";
import { buildCPrograms } from "./c-programs.ts";
import * as ours from "./our-programs.ts";

const UDP_RESULTS = {
  "procedure 0": "OK",
  "small call": "-42",
  "several arguments": "disk/-7/9007199254740993",
  "odd length": "8001 of 8001 bytes match",
  "second version": "OK",
  "unknown program": "PROG_UNAVAIL",
  "unknown version": "PROG_MISMATCH 2 3",
  "unknown procedure": "PROC_UNAVAIL",
  "truncated string": "GARBAGE_ARGS",
  "failing handler": "SYSTEM_ERR",
  "no credential": "AUTH_ERROR 5",
  credential: "box 1000 100 4 27",
};

/** The result of each check in `runClient`, by scheme. Both clients must report the same. */
export const EXPECTED = {
  udp: UDP_RESULTS,
  tcp: { ...UDP_RESULTS, "1 MiB": "1048576 of 1048576 bytes match", batch: "30000 notes, 0 misplaced" },
};

/** Builds the C programs for the enclosing `describe`, and returns both implementations by name. */
export function setUpPrograms() {
  const programs = { our: ours, C: undefined };
  beforeAll(() => {
    programs.C = buildCPrograms();
    return programs.C.remove;
  });
  return programs;
}
