import { spawnSync } from "node:child_process";
import { join } from "node:path";
import { expect, test } from "vitest";

test("the built declarations compile with skipLibCheck off, type the events, and hide the engine", () => {
  const tsc = join(import.meta.dirname, "../../node_modules/typescript/bin/tsc");
  const project = join(import.meta.dirname, "testing");
  const { status, stdout } = spawnSync(process.execPath, [tsc, "-p", project], { encoding: "utf8" });
  expect({ status, stdout }).toEqual({ status: 0, stdout: "" });
});
