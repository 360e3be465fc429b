import * as fc from "fast-check";
import { expect, test } from "vitest";
import { IdTable } from "./id-table.ts";

test("IdTable matches a Map for ids that collide, repeat and overflow", async () => {
  const step = fc.tuple(fc.boolean(), fc.integer({ min: 0, max: 40 }), fc.constantFrom(1, 8, 4096));
  const property = fc.property(fc.array(step, { maxLength: 300, size: "max" }), (steps) => {
    const [table, model] = [new IdTable<object>(), new Map<number, object>()];
    for (const [index, [isInsert, count, stride]] of steps.entries()) {
      const id = (2 ** 31 - 20 + count * stride) | 0;
      expect(table.get(id)).toBe(model.get(id));
      if (isInsert) table.set(id, model.set(id, { index }).get(id) as object);
      else expect([table.take(id), table.get(id)]).toEqual([model.get(id), void model.delete(id)]);
      expect(table.size).toBe(model.size);
    }
    expect(table.entries()).toEqual([...model].sort(([a], [b]) => (a >>> 0) - (b >>> 0)));
  });
  await fc.assert(property, { seed: 1, numRuns: 60 });
});
