import { describe, expect, test } from "vitest";
import { catchXdrError, compileModule, fromHex, toHex } from "../../idl/emit/testing/compile.ts";
import { defineCodec } from "../index.ts";

const xdr_day = defineCodec(
  "day",
  (writer, value: Date) => writer.uint(value.getTime() / 86_400_000),
  (reader) => new Date(reader.uint() * 86_400_000),
);

const generated = await compileModule(
  `enum j { REG = 1, FILE = 1, DIR = 2 }; enum code { OK = 0 };
  typedef hyper big; typedef unsigned hyper ubig; typedef double real; typedef float single;
  typedef string text<4>; typedef string name<>; typedef opaque blob<>; typedef int *maybe; typedef maybe *twice;
  struct entry { j kind; unsigned short mode; text name; ubig *size; opaque id[2]; int list<2>; };
  struct odd { int __proto__; int *constructor; };
  struct node { int n; node *next; }; typedef node *nodes;
  union reply switch (j v) { case REG: int v; default: void; };
  union pick switch (int n) { case 1: bool on; };
  typedef tree alias; typedef alias alias2;
  union tree switch (bool more) { case TRUE: alias2 *kid; case FALSE: void; };
  struct dated { day when; };
  const json_big = 7;`,
  'open code; bytes name; extern day from "day";',
  { day: { xdr_day } },
);

const ENTRY = { kind: "REG", mode: 1, name: "a", size: "2", id: "00ff", list: [] };

test.each([
  ["ubig", "00200000 00000001", '"9007199254740993"'],
  ["real", "80000000 00000000", '"-0"'],
  ["real", "7ff80000 00000000", '"NaN"'],
  ["real", "fff00000 00000000", '"-Infinity"'],
  ["single", "3dcccccd", "0.1"],
  ["single", "7f7fffff", "3.4028235e+38"],
  ["single", "80000000", '"-0"'],
  ["text", "00000002 fffe0000", '"\\udcff\\udcfe"'],
  ["name", "00000001 41000000", '"41"'],
  ["blob", "0000000c 00112233 44556677 8899aaff", '"00112233445566778899aaff"'],
  ["j", "00000001", '"REG"'],
  ["code", "00000009", "9"],
  ["twice", "00000000", "null"],
  ["twice", "00000001 00000000", '{"value":null}'],
  ["nodes", "00000000", "[]"],
  ["odd", "00000001 00000000", '{"__proto___":1,"constructor":null}'],
  ["reply", "00000001 00000005", '{"v":"REG","v_":5}'],
  ["reply", "00000002", '{"v":"DIR"}'],
  ["dated", "00000003", '{"when":"00000003"}'],
])("%s %s converts to and from %s", (type, wire, text) => {
  const [xdr, json] = [generated[`xdr_${type}`], generated[`json_${type}`]];
  expect(json.stringify(xdr.decode(fromHex(wire)))).toBe(text);
  expect(toHex(xdr.encode(json.parse(text)))).toBe(wire);
});

test("parse accepts a BOM, any field order, upper-case hex, and numeric enums and hypers", () => {
  const handWritten =
    '\ufeff{ "list": [], "id": "00FF", "size": 2,\r\n"name": "a:", "mode": 1, "kind": 1 }\r\n';
  expect(generated.json_entry.parse(handWritten)).toEqual(
    generated.json_entry.fromJson({ ...ENTRY, kind: "FILE", name: "a:" }),
  );
  expect(generated.json_odd.parse('{"__proto___":1}')).toEqual({ __proto___: 1, constructor: null });
});

test("a JSON codec is renamed if its name collides with a schema name", () => {
  expect(generated.json_big).toBe(7);
  expect(generated.json_big_.parse('"-9223372036854775808"')).toBe(-(2n ** 63n));
});

describe("an error includes the path", () => {
  test.each([
    [{ mode: 65536 }, "entry.mode: expected an integer from 0 to 65535, got 65536"],
    [{ mode: "1" }, 'entry.mode: expected an integer, got "1"'],
    [{ mode: undefined }, "entry.mode: missing required value: expected an integer"],
    [{ name: "ééé" }, "entry.name: length 6 exceeds the maximum of 4 bytes"],
    [
      { size: 2 ** 53 },
      "entry.size: number 9007199254740992 is outside the safe integer range: use a decimal string",
    ],
    [{ size: "-1" }, 'entry.size: expected an integer from 0 to 18446744073709551615, got "-1"'],
    [{ size: "" }, 'entry.size: expected an integer from 0 to 18446744073709551615, got ""'],
    [{ kind: 3 }, "entry.kind: expected one of REG, FILE, DIR, got 3"],
    [{ kind: "toString" }, 'entry.kind: expected one of REG, FILE, DIR, got "toString"'],
    [{ id: "00" }, "entry.id: length 1 differs from the fixed size of 2 bytes"],
    [{ id: "0g00" }, 'entry.id: expected a string of hex digits, two for each byte, got "0g00"'],
    [{ list: [1, 2, 3] }, "entry.list: length 3 exceeds the maximum of 2 elements"],
    [{ list: [1, null] }, "entry.list[1]: expected an integer, got null"],
    [{ "\x9b": 1 }, 'entry: unknown field "\\u009b"; expected kind, mode, name, size, id, list'],
  ])("%o", (change, message) => {
    expect(catchXdrError(() => generated.json_entry.fromJson({ ...ENTRY, ...change })).message).toBe(message);
  });

  test.each([
    ["odd", '{"__proto__":1}', 'odd: unknown field "__proto__"'],
    ["reply", '{"v":"DIR","v_":1}', 'reply: unknown field "v_"'],
    ["pick", '{"n":2}', "pick.n: expected a case label of the union, got 2"],
    ["node", "[]", "node: expected a linked list with at least 1 element, got an empty array"],
    ["real", "1e999", "real: number Infinity is outside the finite range of double"],
    ["single", "1e39", "single: number 1e+39 is outside the finite range of float"],
    ["dated", '{"when":"00"}', "dated.when: truncated input: expected 4 bytes"],
    ["nodes", '[{"n":1,\n "\\u006e":2}]', 'duplicate field "n" (at line 2, column 2)'],
    ["nodes", '[{"n":1},\r\n]', 'expected a value, got "]" (at line 2, column 1)'],
    ["nodes", "[{n:1}]", 'expected a field name in double quotes, got "n" (at line 1, column 3)'],
    ["nodes", "[[] 1", `expected ',' or ']', got "1" (at line 1, column 5)`],
    ["text", '"\\q"', "expected a valid escape"],
    ["text", "", "expected a value, got the end of the text (at line 1, column 1)"],
  ])("%s from %j", (type, text, message) => {
    expect(catchXdrError(() => generated[`json_${type}`].parse(text)).message).toContain(message);
  });

  test("in toJson", () => {
    expect(catchXdrError(() => generated.json_nodes.toJson([{ n: 1.5 }])).path).toBe("nodes[0].n");
  });
});

test("a list of 100,000 nodes round-trips", () => {
  const list = Array.from({ length: 100_000 }, (_, n) => ({ n }));
  expect(JSON.stringify(generated.json_nodes.parse(generated.json_nodes.stringify(list)))).toBe(
    JSON.stringify(list),
  );
});

test("JSON has the same nesting limit as the binary codec", () => {
  const createTreeJson = (depth) =>
    `${'{"more":true,"kid":'.repeat(depth - 1)}{"more":false}${"}".repeat(depth - 1)}`;
  expect(generated.json_tree.stringify(generated.json_tree.parse(createTreeJson(2000)))).toBe(
    createTreeJson(2000),
  );
  for (const depth of [2001, 100_000]) {
    expect(catchXdrError(() => generated.json_tree.parse(createTreeJson(depth))).reason).toContain(
      "exceeds the maximum of 2000 levels",
    );
  }
});

test("-0 in an open enum is 0, as it is in an int", async () => {
  const { json_mode } = await compileModule("enum mode { ON = 1 };", "open mode;");
  expect(json_mode.parse("-0")).toBe(0);
});

test("a null linked list, which the binary codec accepts, is an empty array", () => {
  expect(generated.json_nodes.stringify(null)).toBe("[]");
});

test("fromJson and toJson neither modify nor share their input", () => {
  const json = { ...ENTRY, list: [1, 2] };
  const value = generated.json_entry.fromJson(json);
  expect(json).toEqual({ ...ENTRY, list: [1, 2] });
  expect(value.list).not.toBe(json.list);
  expect(generated.json_entry.toJson(value).list).not.toBe(value.list);
});

test.each([0, 64, 65])("the hex of %i bytes is checked in each digit", (byteCount) => {
  const prefix = "aF".repeat(byteCount);
  expect(generated.json_blob.fromJson(prefix)).toEqual(new Uint8Array(byteCount).fill(0xaf));
  for (const invalid of ["0", "g0", "0g", "/0", "0:", "@0", "0`", "0\u0141"]) {
    expect(() => generated.json_blob.fromJson(prefix.slice(2) + invalid)).toThrow("hex digits");
  }
});
