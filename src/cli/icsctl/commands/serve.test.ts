import { join } from "node:path";
import { expect, test } from "vitest";
import { startNode } from "../../../testing/nodes.ts";
import { SIDE_V2 } from "../../../testing/probe.gen.ts";
import { createTempFile, startIcsctl } from "../../testing/icsctl.ts";

const PROBE = join(import.meta.dirname, "../../../testing/probe.x");

test("serve runs a module's handlers, and on SIGTERM completes in-flight calls and exits", async () => {
  const module = createTempFile(
    "handlers.mjs",
    `setInterval(() => {}, 1000);
     export const SIDE_V2 = {
       WORK: (n) => new Promise((resolve) => {
         process.once("SIGTERM", () => setTimeout(resolve, 50, 2 * n));
         console.log("working");
       }),
     };`,
  );
  const { child, nextLine, exited } = startIcsctl(["serve", module, "--idl", PROBE]);
  const call = (await startNode()).client(SIDE_V2, await nextLine()).WORK(21);
  expect(await nextLine()).toBe("working");
  child.kill("SIGTERM");
  expect([await call, await exited]).toEqual([42, [0, null]]);
});
