import { describe, expect, test } from "vitest";
import { HeapLimitError } from "../../xdr/error.ts";
import { defineCodec, Reader } from "../../xdr/index.ts";
import { catchXdrError, compileModule } from "./testing/compile.ts";
import { SHAPES, SOURCE } from "./testing/heap-shapes.ts";

const MiB = 1024 * 1024;
const module = await compileModule(SOURCE);

function openReader(input: Uint8Array, maxHeapBytes: number) {
  const reader = new Reader();
  reader.open(input, new DataView(input.buffer), 0, input.length, false);
  reader.maxHeapBytes = maxHeapBytes;
  return reader;
}

test("each shape decodes within its own estimate, and not within one byte less", () => {
  for (const [index, [name, , element]] of SHAPES.entries()) {
    const codec = module[`xdr_t${index}`];
    const input = codec.encode([element, element]);
    const unlimited = openReader(input, Number.POSITIVE_INFINITY);
    unlimited.value(codec);
    expect(openReader(input, unlimited.heapBytes).value(codec), name).toEqual([element, element]);
    expect(() => openReader(input, unlimited.heapBytes - 1).value(codec), name).toThrow(HeapLimitError);
  }
});

test("an array of flat elements is rejected before its first element, with the path and both sizes", () => {
  const reader = openReader(module.xdr_ints.encode(new Array(1000).fill(1)), 4000);
  expect(catchXdrError(() => reader.value(module.xdr_ints, "F.arg")).message).toBe(
    "F.arg: the decoded value needs an estimated 8048 bytes of heap or more, but the limit is 4000 (at offset 4)",
  );
  expect(reader.pos).toBe(4);
});

test("open resets the estimate and the limit", () => {
  const reader = openReader(module.xdr_ints.encode([1]), 1000);
  reader.value(module.xdr_ints);
  reader.close();
  expect([reader.heapBytes, reader.maxHeapBytes]).toEqual([0, Number.POSITIVE_INFINITY]);
});

describe.each([
  ["generated", (codec) => codec],
  ["hand-written", (codec) => defineCodec(codec.name, codec.write, codec.read)],
])("with a %s codec and a limit of 100 MiB", (_, adaptCodec) => {
  const input = new Uint8Array(4 + 60 * MiB).fill(0x61);
  new DataView(input.buffer).setUint32(0, 60 * MiB);

  test.each(["blob", "text"])("a %s of 60 MiB fits", (type) => {
    expect(openReader(input, 100 * MiB).value(adaptCodec(module[`xdr_${type}`])).length).toBe(60 * MiB);
  });

  test("a string of 60 MiB that needs two bytes a character does not fit", () => {
    const reader = openReader(input.with(4, 0xff), 100 * MiB);
    expect(() => reader.value(adaptCodec(module.xdr_text))).toThrow(HeapLimitError);
  });
});

function readList(reader: Reader) {
  const items = [];
  while (reader.bool(items.length)) items.push({ a: reader.int() });
  return items;
}

function readTree(reader: Reader) {
  reader.enter();
  return reader.leave({
    left: reader.bool("left") ? readTree(reader) : null,
    right: reader.bool("right") ? readTree(reader) : null,
  });
}

function readWideArm(reader: Reader) {
  const tag = reader.int();
  reader.pos += 400;
  return { tag };
}

test.each([
  ["nested structs", (reader) => ({ a: { a: reader.int() } })],
  ["hypers", (reader) => reader.hyper()],
  ["opaques of 4", (reader) => reader.opaque()],
  ["empty arrays", (reader) => new Array(reader.array(10, 4))],
  ["void arms", (reader) => ({ tag: reader.int() })],
  ["struct arms", readWideArm],
  ["lists of 1", readList],
  ["lists of 18", readList],
  ["binary trees", readTree],
])("default costs are no lower than the declared ones: %s", (name, readElement) => {
  const index = SHAPES.findIndex((shape) => shape[0] === name);
  const generated = module[`xdr_t${index}`];
  const input = generated.encode(new Array(100).fill(SHAPES[index][2]));
  const handWritten = defineCodec("t", generated.write, (reader) =>
    Array.from({ length: reader.array(100, 4) }, () => readElement(reader)),
  );
  const reader = openReader(input, Number.POSITIVE_INFINITY);
  reader.value(generated);
  expect(() => openReader(input, reader.heapBytes - 1).value(handWritten)).toThrow(HeapLimitError);
});

test("a hand-written loop over scalars is stopped partway", () => {
  const dates = { read: (reader) => Array.from({ length: 100_000 }, () => new Date(reader.uint())) };
  const reader = openReader(new Uint8Array(400_000), 64_000);
  expect(() => reader.value(dates)).toThrow(HeapLimitError);
  expect(reader.pos).toBeLessThanOrEqual(4000);
});
