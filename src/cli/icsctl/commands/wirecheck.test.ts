import { dirname } from "node:path";
import { expect, test } from "vitest";
import { createTempFile, runIcsctl } from "../../testing/icsctl.ts";

test("a missing tool exits 2 with the command that installs it", async () => {
  const file = createTempFile("t.x", "typedef int t;");
  const result = await runIcsctl(["wirecheck", file], { env: { PATH: dirname(file) } });
  expect(result).toMatchObject({ status: 2, stdout: "", stderr: expect.stringContaining("apt-get install") });
});
