import { expect, test } from "vitest";
import { defineCodec } from "../../xdr/index.ts";
import { compileModule, fromHex, toHex } from "./testing/compile.ts";

const LIST = "struct n { int a; n *next; };";

test.each([
  [
    "a list by value is a non-empty array",
    "enum mode { IDLE, BUSY }; struct t { unsigned id; unsigned long n; mode m; struct t *next; };",
    [{ id: 1, n: 2, m: 1 }],
    "00000001 00000002 00000001 00000000",
  ],
  ["an empty list is []", `${LIST} typedef n *t;`, [], "00000000"],
  ["an optional list is an array", `${LIST} typedef n *t;`, [{ a: 5 }], "00000001 00000005 00000000"],
  [
    "an optional of a list distinguishes absent from empty",
    `${LIST} typedef n *l; typedef l *t;`,
    [],
    "00000001 00000000",
  ],
  [
    "a list element may have no field except the link",
    "struct t { t *next; };",
    [{}, {}],
    "00000001 00000000",
  ],
  [
    "a tree is not a list",
    "struct t { t *left; t *right; };",
    { left: null, right: { left: null, right: null } },
    "00000000 00000001 00000000 00000000",
  ],
  ["a nested optional is boxed", "typedef int *p; typedef p *t;", { value: null }, "00000001 00000000"],
  [
    "an inline union in a namespace is a flat object",
    "namespace demo { struct t { union switch (int v) { case 0: void; } ext; }; }",
    { ext: { v: 0 } },
    "00000000",
  ],
  [
    "narrow integers take four bytes each",
    "struct t { char tag[2]; unsigned short p; };",
    { tag: [65, 66], p: 80 },
    "00000041 00000042 00000050",
  ],
  ["a plain char may have either sign", "typedef char t[2];", [-128, 128], "ffffff80 00000080"],
  [
    "a label may be negative",
    "union t switch (int v) { case -1: void; case 1: int n; };",
    { v: -1 },
    "ffffffff",
  ],
  [
    "a bool's default arm takes the other value",
    "union t switch (bool b) { case FALSE: void; default: int n; };",
    { b: true, n: 5 },
    "00000001 00000005",
  ],
  [
    "an arm with its tag's name gets the suffix _",
    "union t switch (int v) { case 1: int v; };",
    { v: 1, v_: 2 },
    "00000001 00000002",
  ],
  ["a string keeps bytes that are not UTF-8", "typedef string t<4>;", "\udcff\udcfe", "00000002 fffe0000"],
  ["an unsigned hyper is exact", "typedef unsigned hyper t;", 9007199254740993n, "00200000 00000001"],
  [
    "a hyper may be negative",
    "struct t { hyper h; float f; };",
    { h: -2n, f: 1.5 },
    "ffffffff fffffffe 3fc00000",
  ],
  [
    "elements may have zero size",
    "typedef opaque z[0]; typedef z t<>;",
    [fromHex(""), fromHex("")],
    "00000002",
  ],
  [
    "a field named __proto__ gets the suffix _",
    "struct t { int __proto__; };",
    { __proto___: 1 },
    "00000001",
  ],
  [
    "fields may be named like keywords and locals",
    "struct t { bool w; bool r; bool p; string step<>; bool in; string read_t<>; };",
    { w: true, r: false, p: true, step: "", in: true, read_t: "" },
    "00000001 00000000 00000001 00000000 00000001 00000000",
  ],
])("%s", async (_, source, value, encoding) => {
  const { xdr_t } = await compileModule(source);
  expect(toHex(xdr_t.encode(value))).toBe(encoding);
  expect(xdr_t.decode(fromHex(encoding))).toStrictEqual(value);
});

test("undefined encodes as an absent optional or an empty list", async () => {
  const { xdr_t } = await compileModule(`${LIST} struct t { int *a; n *b; };`);
  expect(toHex(xdr_t.encode({}))).toBe("00000000 00000000");
});

test("a linked list of 100,000 nodes round-trips", async () => {
  const { xdr_n } = await compileModule(LIST);
  const list = Array.from({ length: 100_000 }, (_, a) => ({ a }));
  expect(xdr_n.decode(xdr_n.encode(list))).toEqual(list);
});

test("an open enum accepts undeclared values, also as a tag", async () => {
  const source = "enum e { A = 1 }; union t switch (e tag) { case A: void; default: e other; };";
  const { xdr_t } = await compileModule(source, "open e;");
  expect(xdr_t.decode(xdr_t.encode({ tag: 7, other: -3 }))).toEqual({ tag: 7, other: -3 });
});

test("an extern type is encoded and decoded by its hand-written codec", async () => {
  const xdr_day = defineCodec(
    "day",
    (writer, day: Date) => writer.uint(day.getTime() / 86_400_000),
    (reader) => new Date(reader.uint() * 86_400_000),
  );
  const externs = { "./day.js": { xdr_day } };
  const { xdr_t } = await compileModule("struct t { day days<>; };", 'extern day from "./day.js";', externs);
  expect(xdr_t.decode(fromHex("00000001 00000002"))).toEqual({ days: [new Date("1970-01-03")] });
  expect(() => xdr_t.encode({ days: [new Date(1)] })).toThrow("t.days[0]: expected an integer");
});

test("constants are numbers up to 2^53, and bigints above", async () => {
  const module = await compileModule(
    "const A = 9007199254740992; const B = 9007199254740993; enum e { X = 1, Y = 1 };",
  );
  expect([module.A, module.B, module.e]).toEqual([2 ** 53, 9007199254740993n, { X: 1, Y: 1 }]);
});
