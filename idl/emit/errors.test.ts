import * as fc from "fast-check";
import { expect, test } from "vitest";
import { XdrError } from "../../xdr/index.ts";
import { catchXdrError, compileModule, fromHex, toHex } from "./testing/compile.ts";

const { xdr_t } = await compileModule(`
  enum e { A = 1, B = 2 };
  struct point { int x; unsigned short y; };
  union u switch (e tag) { case A: point at; };
  struct n { string name<2>; n *next; };
  struct t { unsigned int count; unsigned hyper size; bool ok; e kind; point points<2>; u choice; n *list; opaque id[1]; };`);
const VALID_VALUE = {
  count: 1,
  size: 2n,
  ok: true,
  kind: 1,
  points: [{ x: 1, y: 2 }],
  choice: { tag: 1, at: { x: 1, y: 2 } },
  list: [{ name: "a" }],
  id: fromHex("07"),
};

test.each([
  [{ count: 2 ** 32 }, "t.count", 0, "expected an integer from 0 to 4294967295, got 4294967296"],
  [{ count: 1.5 }, "t.count", 0, "expected an integer from 0 to 4294967295, got 1.5"],
  [{ count: 1n }, "t.count", 0, "expected an integer from 0 to 4294967295, got 1n"],
  [{ size: -1n }, "t.size", 4, "expected a bigint from 0 to 18446744073709551615, got -1n"],
  [{ size: 1 }, "t.size", 4, "expected a bigint from 0 to 18446744073709551615, got 1"],
  [{ ok: undefined }, "t.ok", 12, "expected a boolean, got undefined"],
  [{ kind: 3 }, "t.kind", 16, "expected a value of enum e, got 3"],
  [{ points: [1, 2, 3] }, "t.points", 20, "length 3 exceeds the maximum of 2 elements"],
  [{ points: [null] }, "t.points[0]", 24, "expected an object, got null"],
  [{ points: [{ x: 0, y: 65536 }] }, "t.points[0].y", 28, "expected an integer from 0 to 65535, got 65536"],
  [{ choice: { tag: 2 } }, "t.choice.tag", 32, "expected a case of union u, got 2"],
  [{ choice: { tag: "A" } }, "t.choice.tag", 32, "expected a value of enum e, got a string"],
  [{ choice: { tag: 1 } }, "t.choice.at", 36, "expected an object, got undefined"],
  [{ list: [{ name: "éé" }] }, "t.list[0].name", 48, "length 4 exceeds the maximum of 2 bytes"],
  [{ id: fromHex("") }, "t.id", 60, "length 0 differs from the fixed size of 1 bytes"],
])("an invalid value is rejected with its path and offset: %o", (change, path, offset, reason) => {
  expect(catchXdrError(() => xdr_t.encode({ ...VALID_VALUE, ...change }))).toMatchObject({
    path,
    offset,
    reason,
  });
});

test("any value in any member either encodes or throws an XdrError", async () => {
  const anything = fc.oneof(
    fc.anything({ withBigInt: true, withNullPrototype: true }),
    fc.constant(Symbol()),
  );
  const property = fc.property(fc.constantFrom(...Object.keys(VALID_VALUE)), anything, (key, value) => {
    let encoded: Uint8Array;
    try {
      encoded = xdr_t.encode({ ...VALID_VALUE, [key]: value });
    } catch (error) {
      return error instanceof XdrError && error.path.startsWith(`t.${key}`);
    }
    return toHex(xdr_t.encode(xdr_t.decode(encoded))) === toHex(encoded);
  });
  await fc.assert(property, { seed: 1, numRuns: 1000 });
});

test("an encoding with one mutated byte is rejected or round-trips", () => {
  const good = xdr_t.encode(VALID_VALUE);
  for (let at = 0; at < good.length; at++) {
    for (const byte of [0, 1, 2, 0x80, 0xff]) {
      const changed = good.with(at, byte);
      let value: unknown;
      try {
        value = xdr_t.decode(changed);
      } catch (error) {
        expect(error).toBeInstanceOf(XdrError);
        continue;
      }
      expect(toHex(xdr_t.encode(value))).toBe(toHex(changed));
    }
  }
});

test("the error for truncated input names the truncated field", () => {
  const error = catchXdrError(() => xdr_t.decode(xdr_t.encode(VALID_VALUE).subarray(0, 14)));
  expect(error.message).toBe("t.ok: truncated input: expected 4 bytes, 2 remaining (at offset 12)");
  expect(error.stack).toContain(error.message);
});

test("a tag without an arm is reported with its path and offset", async () => {
  const { xdr_t } = await compileModule(
    "union m switch (int v) { case 0: void; }; struct t { int a; m meta; };",
  );
  expect(catchXdrError(() => xdr_t.decode(fromHex("00000001 00000004"))).message).toBe(
    "t.meta.v: expected a case of union m, got 4 (at offset 4)",
  );
});

test.each([
  ["typedef hyper t<>;", "2147483647 elements need at least 17179869176 bytes"],
  ["typedef opaque t<>;", "expected 2147483648 bytes"],
  ["typedef int t[1000000000];", "1000000000 elements need"],
  ["typedef opaque z[0]; typedef z t<>;", "zero-size array elements"],
])("a length that exceeds the input is rejected before allocation: %s", async (source, reason) => {
  const { xdr_t } = await compileModule(source);
  expect(catchXdrError(() => xdr_t.decode(fromHex("7fffffff"))).reason).toContain(reason);
});

test.each([0, 11, 300])(
  "a tree with %i more fields stops at the depth limit, in both directions",
  async (width) => {
    const names = Array.from({ length: width }, (_, i) => `f${i}`);
    const fields = names.map((name) => `string ${name}<>;`).join(" ");
    const { xdr_t } = await compileModule(`struct t { t kids<>; ${fields} };`);
    const cycle = { kids: [] };
    cycle.kids.push(cycle);
    expect(catchXdrError(() => xdr_t.encode(cycle)).reason).toContain(
      "nesting depth exceeds the maximum of 2000 levels",
    );
    const error = catchXdrError(() => xdr_t.decode(fromHex("00000001".repeat(5000))));
    expect(error.reason).toContain("nesting depth exceeds the maximum of 2000 levels");
    expect(error.message.length).toBeLessThan(400);
  },
);

test("depth is decremented after each child, so a wide tree is within the depth limit", async () => {
  const { xdr_t } = await compileModule("struct t { t kids<>; };");
  const tree = { kids: Array.from({ length: 5000 }, () => ({ kids: [] })) };
  expect(xdr_t.decode(xdr_t.encode(tree))).toEqual(tree);
});
