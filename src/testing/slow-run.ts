import { expect } from "vitest";

/**
 * Returns true in a `*.slow.test.ts` file. The shared suites run in full there, and in a reduced form
 * elsewhere. So each file that calls `testConformance` or `testOwnership` has a slow file that imports it.
 */
export function isSlowRun(): boolean {
  return expect.getState().testPath?.endsWith(".slow.test.ts") ?? false;
}
