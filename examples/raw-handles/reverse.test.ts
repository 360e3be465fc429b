import { expect, test, vi } from "vitest";

test("the example receives the reversed bytes in its output buffer", async () => {
  const log = vi.spyOn(console, "log").mockImplementation(() => {});
  await import("./reverse.ts");
  expect(log.mock.calls).toEqual([["OK: 1048576 bytes received, starting dcbadcba"]]);
});
