import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { expect, test } from "vitest";
import { SHAPES } from "./testing/heap-shapes.ts";

test("the estimate of each shape is from one to two times its retained size", () => {
  const script = join(import.meta.dirname, "testing/measure-heap.ts");
  const output = execFileSync(process.execPath, ["--expose-gc", "--single-threaded", script], {
    encoding: "utf8",
  });
  const rows = JSON.parse(output);
  const outliers = rows.filter(({ name, estimatedBytes, retainedBytes }) => {
    // Releasing a value also frees its hidden classes, one a field, which do not grow with the input.
    const toleranceBytes = name.endsWith("fields") ? 120_000 : 20_000;
    return estimatedBytes < retainedBytes - toleranceBytes || estimatedBytes > 2 * retainedBytes;
  });
  expect(rows).toHaveLength(SHAPES.length);
  expect(outliers).toEqual([]);
});
