import * as fc from "fast-check";
import { expect, test } from "vitest";
import { parseSchema } from "../../../../idl/index.ts";
import { generateLines } from "../../../../idl/testing/sources.ts";
import { Arbitraries } from "./arbitraries.ts";

function sampleValues(source) {
  const schema = parseSchema(source);
  const type = schema.types.find(({ name }) => name === "t");
  return fc.sample(new Arbitraries(schema).createArbitrary(type), { seed: 1, numRuns: 10 });
}

const countNodes = (value) =>
  Object.values(value ?? {}).reduce(
    (sum, part) => sum + (typeof part === "object" ? countNodes(part) : 1),
    1,
  );

test.each([
  ["arrays", `struct t { ${generateLines(40, (i) => `t a${i}<>;`)} };`],
  ["optionals", `struct t { ${generateLines(40, (i) => `t *a${i};`)} };`],
  [
    "unions",
    `union u switch (int n) { case 0: void; case 1: t a; }; struct t { ${generateLines(40, (i) => `u a${i};`)} };`,
  ],
  [
    "lists",
    `typedef int l0; ${generateLines(40, (i) => `struct l${i + 1} { l${i} a; l${i + 1} *next; };`)} typedef l40 t;`,
  ],
])("each value of a type that branches through many %s stops growing at the limit", async (_, source) => {
  const sizes = (await sampleValues(source)).map(countNodes);
  expect(Math.min(...sizes)).toBeGreaterThan(2000);
  expect(Math.max(...sizes)).toBeLessThan(10_000);
});

test("a value's nesting depth is limited to 5", async () => {
  const getDepth = ({ more }) => Math.max(0, ...more.map((each) => 1 + getDepth(each)));
  expect(Math.max(...(await sampleValues("struct t { t more<>; };")).map(getDepth))).toBe(5);
});

test("a large mandatory member does not count toward the node limit", async () => {
  const values = await sampleValues("struct t { int large[5000]; int after<>; };");
  expect(values.some(({ after }) => after.length > 0)).toBe(true);
});

test("a user-defined netbuf is not treated as libtirpc's", async () => {
  const values = await sampleValues("struct netbuf { bool up; }; typedef netbuf t;");
  expect(values.map(({ up }) => typeof up)).toEqual(Array(10).fill("boolean"));
});

test("the maxlen of libtirpc's netbuf is at least its buffer's length", async () => {
  for (const { maxlen, buf } of await sampleValues("typedef netbuf t;")) {
    expect(maxlen).toBeGreaterThanOrEqual(buf.length);
    expect(maxlen).toBeLessThanOrEqual(1024);
  }
});
