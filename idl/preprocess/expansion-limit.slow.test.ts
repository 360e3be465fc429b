import { expect, test } from "vitest";
import { generateLines, getCompileErrors } from "../testing/sources.ts";

test.each([
  ["doubling macros", `${generateLines(60, (i) => `#define M${i} M${i + 1} M${i + 1}`)}\nM0`],
  [
    "doubling empty macros",
    `${generateLines(60, (i) => `#define M${i} M${i + 1} M${i + 1}`)}\n#define M60\nM0`,
  ],
  ["doubling pastes", `#define P(a) a##a\n#define Q(a) P(a)\n${"Q(".repeat(60)}x${")".repeat(60)}`],
  ["doubling includes", '#include "0"'],
])("%s exceed the expansion limit", (_, source) => {
  const readSource = (path: string) => (path === "60" ? "" : `#include "${Number(path) + 1}"\n`.repeat(2));
  expect(getCompileErrors(source, { read: readSource })).toEqual([
    expect.stringContaining("expand to more than"),
  ]);
});
