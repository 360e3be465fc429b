import { expect, test } from "vitest";
import { getEnumName } from "./index.ts";

test("getEnumName returns a value's first name, or undefined", () => {
  const status = { OK: 0, NOENT: 2, MISSING: 2, FAILED: -1 };
  expect([0, 2, -1, 7].map((value) => getEnumName(status, value))).toEqual([
    "OK",
    "NOENT",
    "FAILED",
    undefined,
  ]);
});
