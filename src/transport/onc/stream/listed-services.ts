import { createMismatchFailure, createNotRunFailure, type Failure } from "../../../ics/common/errors.ts";
import type { ProgramVersion } from "../../../ics/common/transport.ts";

export const PROGRAM_NOT_LISTED = createNotRunFailure(
  "PROG_UNAVAIL",
  "the program is not in the client's 'callbacks' option",
);

/** Returns the failure for a call to a service that is not in `services`, or undefined if it is. */
export function findUnlistedFailure(
  services: readonly ProgramVersion[],
  { program, version }: ProgramVersion,
): Failure | undefined {
  if (services.some((each) => each.program === program && each.version === version)) return undefined;
  const versions = services.filter((each) => each.program === program).map((each) => each.version);
  if (versions.length === 0) return PROGRAM_NOT_LISTED;
  return createMismatchFailure(versions);
}
