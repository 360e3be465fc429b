import { join } from "node:path";
import { expect, test } from "vitest";
import { startNode } from "../../../testing/nodes.ts";
import { SIDE_V2 } from "../../../testing/probe.gen.ts";
import { createTempFile, runIcsctl, startIcsctl } from "../../testing/icsctl.ts";

const PROBE = join(import.meta.dirname, "../../../testing/probe.x");

test.each([
  ["export default { WORK: (n) => n + 1 };"],
  ["export default (node) => node.forward(process.env.ELSEWHERE);"],
])("serve accepts the module %s", async (source) => {
  const app = await startNode({ listen: ["ics://"] });
  app.serve(SIDE_V2, { WORK: (n) => n + 1 });
  const idl = createTempFile("side.x", "program P { version V { int WORK(int) = 1; } = 2; } = 0x20001002;");
  const args = ["serve", createTempFile("handlers.mjs", source), "--idl", idl, "--listen", "tcp://"];
  const { nextLine } = startIcsctl(args, { env: { ELSEWHERE: app.addresses[0] } });
  expect(await app.client(SIDE_V2, await nextLine()).WORK(1)).toBe(2);
});

test.each([
  ["export const SIDE = {};", "provides no service: export handlers named PROBE_V1 or SIDE_V2"],
  ["export const SIDE_V2 = { work() {} };", "did you mean 'WORK'?"],
  ["export const = ;", "cannot load"],
])("the module %s is rejected with one error line", async (source, message) => {
  const { status, stderr } = await runIcsctl([
    "serve",
    createTempFile("handlers.mjs", source),
    "--idl",
    PROBE,
  ]);
  expect([status, stderr.split("\n")]).toEqual([1, [expect.stringContaining(message), ""]]);
});
