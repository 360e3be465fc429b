import { expect, test } from "vitest";
import { parseDescription } from "../../../../idl/description.ts";
import { Shapes } from "../values/shapes.ts";
import { resolveMappedTypes } from "./selectors.ts";
import { unwrapValue, ValueMap } from "./value-map.ts";

const schema = parseDescription(
  `typedef opaque root<>; struct handle { opaque data<>; }; typedef int id; typedef int lock; typedef opaque verifier[1];
   struct pair { id a; lock b; verifier c; };
   program P { version V { root MOUNT(void) = 1; pair STAT(handle) = 2; } = 1; } = 1;`,
  "fs.x",
);
const shapes = new Shapes(schema);
const [root, handle, id, lock, verifier] = schema.types.map((definition) =>
  shapes.getShape({ kind: "named", definition }),
);

const createValueMap = (...texts) => new ValueMap(resolveMappedTypes(texts, schema, shapes), shapes);

test.each(["root,handle", "root handle", "handle root", "root,handle handle"])(
  "--map %s shares values, with or without an enclosing struct",
  (flags) => {
    const valueMap = createValueMap(...flags.split(" "));
    valueMap.learnPair(valueMap.findMapping(root), unwrapValue(root, "01"), unwrapValue(root, "02"), false);
    expect(valueMap.substituteValues(handle, { data: "01" })).toEqual({ data: "02" });
    expect(valueMap.substituteValues(handle, { data: "03" })).toEqual({ data: "03" });
  },
);

test.each(["root,id", "root,verifier", "pair,id"])("--map %s is rejected", (text) => {
  expect(() => resolveMappedTypes([text], schema, shapes)).toThrow("must be one scalar type");
});

test("separate --map types keep their own pairs for an equal recorded value", () => {
  const valueMap = createValueMap("id", "lock");
  expect(valueMap.learnPair(valueMap.findMapping(id), 1, 10, false)).toBeUndefined();
  expect(valueMap.learnPair(valueMap.findMapping(lock), 1, 20, false)).toBeUndefined();
  expect([id, lock].map((shape) => valueMap.substituteValues(shape, 1))).toEqual([10, 20]);
});

test("--map types with different representations share no values", () => {
  const valueMap = createValueMap("root", "verifier");
  valueMap.learnPair(valueMap.findMapping(root), "01", "0202", false);
  expect(valueMap.substituteValues(verifier, "01")).toBe("01");
});
