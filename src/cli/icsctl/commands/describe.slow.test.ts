import { existsSync } from "node:fs";
import { expect, test } from "vitest";
import { ICS_LOOPBACK, startNode } from "../../../testing/nodes.ts";
import { createTempFile, runIcsctl } from "../../testing/icsctl.ts";

/** Starts a node whose only service has `description`, and returns the node's address. */
async function startDescribingNode(description: string, name = "V") {
  const node = await startNode({ listen: [ICS_LOOPBACK] });
  node.serve({ name, program: 1, version: 1, procedures: {}, description }, {});
  return node.addresses[0];
}

const createProgramSource = (type: string) => `program P { version V { ${type} GO(void) = 1; } = 1; } = 1;`;

test.each([
  ["#include", (x: string) => `#include "${x}"\n${createProgramSource("local")}`],
  ["#include with brackets", (x: string) => `#include <${x}>\n${createProgramSource("local")}`],
  ["%#include", (x: string) => `%#include "${x.replace(/x$/, "h")}"\n${createProgramSource("local")}`],
  ["extern", (_: string, js: string) => `extern local from "${js}";\n${createProgramSource("local")}`],
  ["a comment", (_: string, js: string) => `// */ import "${js}"; /*\n${createProgramSource("int")}`],
  [
    "a string",
    (_: string, js: string) => `const c = "\\"; import '${js}'; //";\n${createProgramSource("int")}`,
  ],
  [
    "a name",
    (_: string, js: string) => createProgramSource("int").replace("GO", `\`\${import('${js}')}\`\x1b`),
  ],
])("%s in a description is rejected, and no local file is read or executed", async (_, description) => {
  const x = createTempFile("local.x", "typedef int local; PRIVATE");
  const js = createTempFile("local.cjs", 'require("node:fs").writeFileSync(__filename + ".ran", "");');
  const { status, stdout, stderr } = await runIcsctl([
    "call",
    await startDescribingNode(description(x, js)),
    "GO",
  ]);
  expect([status, stdout]).toEqual([1, ""]);
  expect(stderr).toContain("a description may contain only types and programs");
  expect(stderr).not.toContain("PRIVATE");
  expect(stderr).not.toContain("\x1b");
  expect(existsSync(`${js}.ran`)).toBe(false);
});

test("a description over the limit is rejected before it is parsed", async () => {
  const { status, stderr } = await runIcsctl(["describe", await startDescribingNode("?".repeat(2 ** 21))]);
  expect([status, stderr]).toEqual([
    1,
    expect.stringContaining("the limits are 4096 services and 2097152 characters"),
  ]);
});

test("a description with exponentially many zero-length values is rejected", async () => {
  const levels = Array.from({ length: 60 }, (_, i) => `struct e${i + 1} { e${i} a; e${i} b; };`);
  const address = await startDescribingNode(
    [createProgramSource("e60"), "struct e0 {};", ...levels].join("\n"),
  );
  const { status, stderr } = await runIcsctl(["call", address, "GO"]);
  expect([status, stderr]).toEqual([1, expect.stringContaining("zero-size type 'e8'")]);
});
