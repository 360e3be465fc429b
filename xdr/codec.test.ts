import { join } from "node:path";
import { inspect } from "node:util";
import { runInNewContext } from "node:vm";
import { build } from "esbuild";
import * as fc from "fast-check";
import { beforeAll, describe, expect, test } from "vitest";
import { defineCodec, plain, Reader, Writer } from "./index.ts";

const createScalarCodec = (name: string) =>
  defineCodec(
    name,
    (writer, value) => writer[name](value),
    (reader) => reader[name](),
  );
const [int, string, opaque, bool] = ["int", "string", "opaque", "bool"].map(createScalarCodec);
const createArrayCodec = (name: string, define = defineCodec) =>
  define(
    name,
    (writer, values: unknown[]) => {
      writer.array(values);
      for (const value of values) writer[name](value);
    },
    (reader) => Array.from({ length: reader.array(1000, 4) }, () => reader[name]()),
  );
const [strings, opaques] = [createArrayCodec("string"), createArrayCodec("opaque")];
const parseHex = (hex: string) => new Uint8Array(Buffer.from(hex, "hex"));

function openTolerantReader(input: Uint8Array, start = 0) {
  const reader = new Reader({ tolerant: true });
  reader.open(input, new DataView(input.buffer, input.byteOffset, input.length), start, input.length, false);
  return reader;
}

test("decode rejects trailing bytes, and decodePrefix returns the consumed length", () => {
  expect(() => int.decode(parseHex("0000000100000002"))).toThrow(
    "int: 4 trailing bytes after the value (at offset 4)",
  );
  expect(int.decodePrefix(parseHex("0000000100000002"))).toEqual({ value: 1, length: 4 });
});

test("invalid bools and non-zero padding are rejected by decode, and accepted by a tolerant reader", () => {
  expect(() => bool.decode(parseHex("00000002"))).toThrow("expected a bool (0 or 1), got 2");
  expect(() => string.decode(parseHex("00000001610000ff"))).toThrow(
    "non-zero padding after 1 data bytes (at offset 5)",
  );
  const reader = openTolerantReader(parseHex("0000000200000001610000ff"));
  expect([reader.bool(), reader.string()]).toEqual([true, "a"]);
});

test("arbitrary bytes round-trip through a string", async () => {
  const fragment = fc.oneof(
    fc.string({ unit: "binary", maxLength: 9 }).map((text) => Buffer.from(text)),
    fc.uint8Array({ maxLength: 3 }),
    fc.constantFrom("eda080", "c080", "e08080", "f4908080", "efbbbf", "efbfbd", "f09f98").map(parseHex),
  );
  const property = fc.property(fc.array(fragment), (fragments) => {
    const encoded = opaque.encode(Buffer.concat(fragments));
    expect(string.encode(string.decode(encoded))).toEqual(encoded);
  });
  await fc.assert(property, { seed: 1, numRuns: 500 });
});

test.each(["abcdefghijklmnopqrstuvwxyz", "\ufeffé€😀\ufffd\0a"])(
  "text of any length is encoded as UTF-8: %j",
  (sample) => {
    for (const length of [...Array(70).keys(), 10_000]) {
      const text = [...sample.repeat(2000)].slice(0, length).join("");
      expect(string.encode(text)).toEqual(opaque.encode(Buffer.from(text)));
      expect(string.decode(string.encode(text))).toBe(text);
    }
  },
);

test.each(["\ud800", "a\udc7f", `${"a".repeat(100)}\udd00`])(
  "a lone surrogate that is not an escaped byte is rejected: %j",
  (text) => {
    expect(() => string.encode(text)).toThrow("lone surrogate");
  },
);

test("encode and decode are reentrant", () => {
  const nested = defineCodec(
    "nested",
    (writer, value: number) => {
      writer.int(7);
      writer.opaque(int.encode(value));
      writer.int(8);
    },
    (reader) => reader.int() + int.decode(reader.opaque()) + reader.int(),
  );
  expect(nested.decode(nested.encode(100))).toBe(115);
});

test("results and decoded opaques are not changed by later calls, or by changes to the input", () => {
  const values = [1, 60, 61, 200, 3000, 20_000].map((size) => new Uint8Array(size).fill(size));
  const encoded = values.map((value) => Buffer.from(opaque.encode(value)));
  const retained = values.map((value) => opaque.encode(value));
  const decoded = encoded.map((input) => opaque.decode(input));
  expect(retained.map((result) => Buffer.from(result))).toEqual(encoded);
  for (const input of encoded) input.fill(0);
  expect(decoded).toStrictEqual(values);
});

test("opaques of mixed sizes round-trip, and share no memory with those of another call", async () => {
  const property = fc.property(
    fc.array(fc.uint8Array({ maxLength: 2500, size: "max" }), { maxLength: 30, size: "max" }),
    (values) => {
      const input = opaques.encode(values);
      const [first, second] = [opaques.decode(input), opaques.decode(input)];
      for (const array of second) new Uint8Array(array.buffer).fill(0xee);
      expect(first.map((array) => Buffer.compare(array, values.shift()))).toEqual(first.map(() => 0));
      expect(values).toEqual([]);
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 20 });
});

describe.each(["Node", "a browser"])("in %s", (platform) => {
  let codec = strings;
  beforeAll(async () => {
    if (platform === "Node") return;
    const entryPoints = [join(import.meta.dirname, "index.ts")];
    const { outputFiles } = await build({ entryPoints, bundle: true, write: false, globalName: "xdr" });
    const runtime = runInNewContext(`${outputFiles[0].text}; xdr`, { TextEncoder, TextDecoder });
    codec = createArrayCodec("string", runtime.defineCodec);
  });

  test("strings of mixed lengths and scripts round-trip across consecutive inputs", async () => {
    const text = fc
      .tuple(
        fc.string({ unit: "binary-ascii", maxLength: 40, size: "max" }),
        fc.constantFrom("", "", "", "é", "€😀", "\udcff"),
        fc.constantFrom(1, 1, 1, 1, 3, 7, 200),
      )
      .map(([ascii, other, repeatCount]) => (ascii + other).repeat(repeatCount));
    const property = fc.property(fc.array(text, { maxLength: 150, size: "max" }), (texts) => {
      const encoded = codec.encode(texts);
      expect(Buffer.compare(encoded, strings.encode(texts))).toBe(0);
      expect([...codec.decode(encoded)]).toEqual(texts);
    });
    await fc.assert(property, { seed: 1, numRuns: 40 });
  });
});

test("a long string with an invalid byte preserves UTF-8 sequences that cross chunk boundaries", () => {
  for (const shift of [0, 1, 2, 3]) {
    const text = `\udcff${"a".repeat(4092 + shift)}${"😀".repeat(3000)}`;
    expect(string.decode(string.encode(text))).toBe(text);
  }
});

test("a Uint8Array from another realm is accepted, and other types are rejected", () => {
  expect(opaque.encode(runInNewContext("new Uint8Array([7])"))).toEqual(parseHex("0000000107000000"));
  expect(() => opaque.encode(new Uint16Array(1))).toThrow("expected a Uint8Array");
  expect(() => opaque.decode(null)).toThrow("expected a Uint8Array to decode, got null");
});

test("a reused writer leaks nothing through padding, and borrows large opaques", () => {
  const writer = new Writer({ borrow: true });
  const large = new Uint8Array(16_385);
  writer.raw(new Uint8Array(200).fill(0xff));
  writer.reset();
  writer.string("a");
  writer.opaque(large);
  writer.string("é");
  writer.raw(parseHex("07"));
  const inlineHex = ["0000000161000000", "00004001000000", "00000002c3a90000", "07000000"].join("");
  expect(writer.bytes.subarray(0, writer.pos)).toEqual(parseHex(inlineHex));
  expect(writer.borrowed.map(({ position, data }) => [position, data === large])).toEqual([[12, true]]);
  expect(writer.length).toBe(27 + large.length);
  expect(() => writer.int(0.5)).toThrow(`at offset ${27 + large.length}`);
});

test("replaceBuffer does not modify the previous buffer", () => {
  const writer = new Writer();
  writer.int(1);
  const old = writer.bytes;
  writer.replaceBuffer();
  writer.int(2);
  expect([old[3], writer.bytes[3]]).toEqual([1, 2]);
});

test("the offset of an error is relative to the reader's start position", () => {
  expect(() => openTolerantReader(parseHex("00000000000000"), 4).int("a")).toThrow("(at offset 0)");
});

test("an object from a plain() constructor is indistinguishable from an object literal", () => {
  const Point = plain(function (x, y) {
    this.x = x;
    this.y = y;
  });
  const point = new Point(1, 2);
  expect(Object.getPrototypeOf(point)).toBe(Object.prototype);
  expect(Object.getOwnPropertyDescriptors(point)).toEqual(Object.getOwnPropertyDescriptors({ x: 1, y: 2 }));
  expect(inspect(point)).toBe("{ x: 1, y: 2 }");
});

test("long strings are written to the current buffer after growth or replaceBuffer", () => {
  const writer = new Writer();
  const texts = ["a".repeat(40), "b".repeat(4000), "c".repeat(40)];
  writer.array(texts);
  for (const text of texts) writer.string(text);
  expect(strings.decode(writer.bytes.subarray(0, writer.pos))).toEqual(texts);
  writer.replaceBuffer();
  writer.string(texts[0]);
  expect(string.decode(writer.bytes.subarray(0, writer.pos))).toBe(texts[0]);
});
