import { truncateSync } from "node:fs";
import { expect, test } from "vitest";
import { parseSchema } from "../../../idl/index.ts";
import { encodeSampleArguments } from "../../../idl/samples/arguments.ts";
import { createRange, ICS_LOOPBACK, startNode } from "../../testing/nodes.ts";
import { readInput } from "../icsctl/format/read-input.ts";
import { createTempFile, runIcsctl } from "../testing/icsctl.ts";

test("an input is limited to 256 MiB", async () => {
  const file = createTempFile("input", "");
  truncateSync(file, 2 ** 28);
  expect((await readInput(file)).length).toBe(2 ** 28);
  truncateSync(file, 2 ** 28 + 1);
  await expect(readInput(file)).rejects.toThrow("more than 256 MiB");
});

test("an argument template is limited to 1,000,000 values and words", () => {
  const createSample = (n) =>
    encodeSampleArguments([{ kind: "named", definition: parseSchema(`typedef int t[${n}];`).types[0] }]);
  expect(createSample(499_999).length).toBe(4 * 499_999);
  expect(() => createSample(500_000)).toThrow("exceed 1000000 values and 4-byte words");
});

test.each([
  ["services", 4096, (n) => createRange(n).map(() => "")],
  ["characters", 2 ** 21, (n) => [" ".repeat(n - 1)]],
])("the number of %s in a node's descriptions is limited to %i", async (_, limit, createDescriptions) => {
  const runDescribe = async (n) => {
    const node = await startNode({ listen: [ICS_LOOPBACK] });
    for (const [index, description] of createDescriptions(n).entries()) {
      node.serve({ name: "V", program: index + 1, version: 1, procedures: {}, description }, {});
    }
    return runIcsctl(["describe", node.addresses[0]]);
  };
  const [under, over] = await Promise.all([runDescribe(limit), runDescribe(limit + 1)]);
  expect(under.status).toBe(0);
  expect([over.status, over.stderr]).toEqual([
    1,
    expect.stringContaining("the limits are 4096 services and 2097152 characters"),
  ]);
});
