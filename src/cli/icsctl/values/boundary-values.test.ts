import { expect, test } from "vitest";
import { parseSchema } from "../../../../idl/index.ts";
import { loadCodecs } from "../schema/load-module.ts";
import { BoundaryValues } from "./boundary-values.ts";
import { Shapes } from "./shapes.ts";

const schema = parseSchema(`
enum color { RED = 3, GREEN = -1 }; typedef int *maybe; typedef maybe *twice;
struct link { hyper n; link *next; }; struct pair { int a; unsigned b; }; typedef string name<300>;
union choice switch (color tag) { case RED: choice *more; default: float x; };
struct tree { tree children<2>; twice t; link first; link *rest; char c; opaque o[3]; bool flags[2]; choice u; double d; };`);

function listValues(name) {
  const shape = new Shapes(schema).getShape({
    kind: "named",
    definition: schema.types.find((type) => type.name === name),
  });
  return new BoundaryValues(schema).generateValues(shape).toArray();
}

test.each(schema.types.map(({ name }) => name))("each boundary value of %s round-trips", async (name) => {
  const codec = (await loadCodecs(schema))(name);
  const values = listValues(name);
  expect(values.length).toBeGreaterThan(1);
  expect(values.map((value) => codec.decode(codec.encode(value)))).toEqual(values);
});

test("members reach their limits alone and together", () => {
  expect(listValues("pair")).toEqual(
    expect.arrayContaining([
      { a: -(2 ** 31), b: 0 },
      { a: 0, b: 2 ** 32 - 1 },
      { a: 1, b: 1 },
    ]),
  );
});

test("strings reach their bound", () => {
  expect(listValues("name").map(({ length }) => length)).toEqual(
    expect.arrayContaining([0, 255, 256, 299, 300]),
  );
});
