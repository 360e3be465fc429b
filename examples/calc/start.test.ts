import { execFile } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";

test("the example runs the three call styles between two processes, and both exit", async () => {
  const script = join(import.meta.dirname, "start.ts");
  const { stdout } = await promisify(execFile)(process.execPath, [script]);
  expect(stdout).toContain("2 + 3 = 5");
  expect(stdout).toContain("17 / 5 = 3, remainder 2");
  expect(stdout).toContain('the server got "hello"');
});
