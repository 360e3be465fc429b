import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { expect, onTestFinished, test } from "vitest";
import { KDC, SERVICE, startKdc } from "../testing/kdc.ts";
import { describeWith } from "../testing/peers.ts";

describeWith(KDC, "native memory", () => {
  test("resident memory stays flat over 6,000 contexts and 60,000 messages", {
    timeout: 240_000,
  }, async () => {
    const kdc = await startKdc();
    onTestFinished(() => kdc.stop());
    const args = ["--expose-gc", `${import.meta.dirname}/testing/measure-memory.ts`, SERVICE, "12"];
    const { stdout } = await promisify(execFile)(process.execPath, args);
    const sizes = stdout.trimEnd().split("\n").map(Number);
    console.log(sizes.map((size) => (size / 2 ** 20).toFixed(1)).join(" "));
    expect(Math.min(...sizes.slice(-3)) - Math.max(...sizes.slice(2, 5)), stdout).toBeLessThan(4 * 2 ** 20);
  });
});
