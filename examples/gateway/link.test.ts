import { execFile } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";

test("the call and its reply are plaintext on the outer hops, and encrypted between the gateways", async () => {
  const script = join(import.meta.dirname, "link.js");
  const { stdout } = await promisify(execFile)(process.execPath, [script], { timeout: 30_000 });
  expect(
    stdout
      .replace(/[1-9]\d+ bytes/g, "some bytes")
      .trimEnd()
      .split("\n"),
  ).toEqual([
    'sent "the safe opens with 4711", got "THE SAFE OPENS WITH 4711"',
    "client to gateway: some bytes, 2 of 2 messages readable",
    "between the gateways: some bytes, 0 of 2 messages readable",
    "gateway to server: some bytes, 2 of 2 messages readable",
  ]);
});
