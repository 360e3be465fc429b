import * as fc from "fast-check";
import { describe, expect, test } from "vitest";
import { catchXdrError, compileModule, fromHex } from "../idl/emit/testing/compile.ts";
import { defineCodec, Reader, Writer } from "./index.ts";

const { xdr_blob, xdr_blobs, json_blobs } = await compileModule(
  "typedef opaque blob<>; typedef blob blobs<>;",
);
const LARGE_BYTES = 16_384;

/**
 * Sizes at which the code path changes: copy loop, copy scratch buffer, V8 on-heap arrays, cached views, decode
 * scratch buffer, and passing by reference.
 */
const THRESHOLDS = [0, 20, 64, 512, 2048, LARGE_BYTES, 2 * LARGE_BYTES];
const sizeArbitrary = fc
  .tuple(
    fc.constantFrom(...THRESHOLDS),
    fc.oneof(fc.integer({ min: -1, max: 1 }), fc.integer({ min: -12, max: 12 })),
  )
  .map(([threshold, delta]) => Math.max(threshold + delta, 0));
const sizesArbitrary = fc.array(sizeArbitrary, { maxLength: 4 });
const PROPERTY_OPTIONS = { seed: 1, numRuns: 300 };

/** Creates arrays of non-zero bytes. No byte value occurs in two arrays. */
const createOpaques = (sizes: number[]) =>
  sizes.map((size, index) => new Uint8Array(size).map((_, at) => 1 + 32 * index + (at % 31)));

function encodeReference(opaques: Uint8Array[]) {
  const encodeWord = (value: number) => fromHex(value.toString(16).padStart(8, "0"));
  const parts = opaques.flatMap((data) => [encodeWord(data.length), data, new Uint8Array(-data.length & 3)]);
  return new Uint8Array(Buffer.concat([encodeWord(opaques.length), ...parts]));
}

function expectBytes(actual: Uint8Array, expected: Uint8Array) {
  expect(Buffer.compare(actual, expected)).toBe(0);
}

/** Transfers the buffer of `array`, and checks that it holds `expected` and otherwise only zeros. */
function expectIsolatedArray(array: Uint8Array, expected: Uint8Array, maxBufferBytes = expected.length) {
  const { buffer, byteOffset, length } = array;
  const transferred = new Uint8Array(structuredClone(buffer, { transfer: [buffer] }));
  const padded = new Uint8Array(transferred.length);
  padded.set(expected, byteOffset);
  expect(length).toBe(expected.length);
  expect(transferred.length).toBeLessThanOrEqual(maxBufferBytes);
  expectBytes(transferred, padded);
}

function openRecord(body: Uint8Array, headerBytes: number, trailerBytes: number, isExclusive: boolean) {
  const record = new Uint8Array(headerBytes + body.length + trailerBytes).fill(0xff);
  record.set(body, headerBytes);
  const reader = new Reader();
  reader.open(record, new DataView(record.buffer), headerBytes, headerBytes + body.length, isExclusive);
  return { reader, record };
}

test("results of encode, decode, decodePrefix and JSON span their entire buffers, and do not alias their inputs", () => {
  const property = fc.property(sizesArbitrary, (sizes) => {
    const [opaques, expected] = [createOpaques(sizes), createOpaques(sizes)];
    const encodings = [xdr_blobs.encode(opaques), xdr_blobs.encode(opaques)];
    const parsed = json_blobs.parse(json_blobs.stringify(opaques));
    for (const data of opaques) data.fill(0xee);
    const results = [xdr_blobs.decode(encodings[0]), xdr_blobs.decodePrefix(encodings[1]).value, parsed];
    for (const encoding of encodings) expectIsolatedArray(encoding, encodeReference(expected));
    for (const result of results) {
      for (const [index, data] of expected.entries()) expectIsolatedArray(result[index], data);
    }
  });
  fc.assert(property, PROPERTY_OPTIONS);
});

test("each opaque of a record is isolated, and may be transferred before the next is decoded", () => {
  let viewCount = 0;
  const marginArbitrary = fc.constantFrom(0, 3, 40, LARGE_BYTES);
  const property = fc.property(
    sizesArbitrary,
    marginArbitrary,
    marginArbitrary,
    fc.boolean(),
    (sizes, ...layout) => {
      const opaques = createOpaques(sizes);
      const body = encodeReference(opaques);
      const { reader, record } = openRecord(body, ...layout);
      const original = record.slice();
      const isExclusive = layout[2];
      reader.uint();
      for (const expected of opaques) {
        const actual = reader.value(xdr_blob);
        reader.isolateView();
        if (actual.buffer === record.buffer) viewCount++;
        expectIsolatedArray(actual, expected, (isExclusive ? 2 : 1) * expected.length);
      }
      expect(catchXdrError(() => reader.int()).offset).toBe(body.length);
      if (!isExclusive) expectBytes(record, original);
    },
  );
  fc.assert(property, PROPERTY_OPTIONS);
  expect(viewCount).toBeGreaterThan(10);
});

test.each([
  [LARGE_BYTES - 1, 0, false],
  [LARGE_BYTES, 0, true],
  [LARGE_BYTES, LARGE_BYTES - 5, true],
  [LARGE_BYTES, LARGE_BYTES - 4, false],
])("an opaque of %i bytes before %i trailing bytes is a view: %s", (size, trailerBytes, isView) => {
  const { reader, record } = openRecord(xdr_blob.encode(new Uint8Array(size)), 0, trailerBytes, true);
  expect(reader.opaque().buffer === record.buffer).toBe(isView);
});

test("strings after an isolated view are not sliced from the previous text window", () => {
  const writer = new Writer();
  for (const text of ["a".repeat(20), "b".repeat(20)]) writer.string(text);
  writer.opaque(new Uint8Array(LARGE_BYTES));
  const texts = ["c", "d", "e"].map((letter) => letter.repeat(20));
  for (const text of texts) writer.string(text);
  const { reader } = openRecord(writer.bytes.subarray(0, writer.pos), 0, 0, true);
  reader.string();
  reader.string();
  reader.opaque();
  reader.isolateView();
  expect(texts.map(() => reader.string())).toEqual(texts);
});

test.each([8, LARGE_BYTES])("a getter may refill one array of %i bytes within a value", (size) => {
  const scratch = new Uint8Array(size);
  const value = Object.defineProperties([], {
    0: { get: () => scratch.fill(1) },
    1: { get: () => scratch.fill(2) },
  });
  const expected = encodeReference([new Uint8Array(size).fill(1), new Uint8Array(size).fill(2)]);
  expectBytes(xdr_blobs.encode(value), expected);
  const target = new Uint8Array(expected.length);
  xdr_blobs.encodeInto(value, target);
  expectBytes(target, expected);
});

describe("a hand-written codec", () => {
  const scratch = new Uint8Array(LARGE_BYTES);
  const filled = defineCodec(
    "filled",
    (writer, values: number[]) => {
      writer.array(values);
      for (const value of values) writer.value(xdr_blob, scratch.fill(value));
    },
    (reader) => [reader.opaque().buffer.byteLength],
  );

  test("may reuse an array that it has written", () => {
    expect(xdr_blobs.decode(filled.encode([1, 2, 3])).map((data) => data[0])).toEqual([1, 2, 3]);
    const writer = new Writer({ borrow: true });
    writer.value(filled, [1, 2]);
    writer.value(xdr_blob, scratch.fill(3));
    expect(writer.borrowed.map(({ data, isOwned }) => [data[0], isOwned])).toEqual([
      [1, true],
      [2, true],
      [3, false],
    ]);
  });

  test("never receives a view of the record", () => {
    expect(openRecord(xdr_blob.encode(scratch), 40, 0, true).reader.value(filled)).toEqual([LARGE_BYTES]);
  });
});

describe("a borrowing writer", () => {
  test("copies only the arrays that are not owned, once", () => {
    const [borrowed, owned] = createOpaques([LARGE_BYTES, LARGE_BYTES]);
    const writer = new Writer({ borrow: true });
    writer.append(borrowed);
    writer.appendOwned(owned);
    writer.appendOwned(fromHex("07"));
    writer.copyBorrowed();
    writer.copyBorrowed(() => expect.unreachable());
    borrowed.fill(0);
    expectBytes(writer.borrowed[0].data, createOpaques([LARGE_BYTES])[0]);
    expect(writer.borrowed.map(({ data, isOwned }) => [data === owned, isOwned])).toEqual([
      [false, true],
      [true, true],
    ]);
    expect(writer.bytes.subarray(0, writer.pos)).toEqual(fromHex("07000000"));
  });

  test.each([
    [0, (buffer) => buffer.transfer()],
    [8, (buffer) => buffer.resize(8)],
    [20_000, (buffer) => buffer.resize(20_000)],
  ])("reports an array whose length became %i", (length, changeBuffer) => {
    const buffer = new ArrayBuffer(LARGE_BYTES, { maxByteLength: 20_000 });
    const writer = new Writer({ borrow: true });
    writer.opaque(new Uint8Array(buffer));
    writer.checkBorrowed();
    changeBuffer(buffer);
    const message = `a Uint8Array of 16384 bytes was detached or resized before it was read: its length is now ${length} (at offset 4)`;
    expect(catchXdrError(() => writer.checkBorrowed()).message).toBe(message);
    expect(catchXdrError(() => writer.copyBorrowed()).message).toBe(message);
  });
});

describe("encodeInto", () => {
  test("writes exactly the encoding, also if the opaques are views of the target", () => {
    const property = fc.property(
      sizesArbitrary,
      fc.nat(70),
      fc.nat(70),
      fc.boolean(),
      (sizes, offset, shift, isAliased) => {
        const opaques = createOpaques(sizes);
        const encoding = encodeReference(opaques);
        const target = new Uint8Array(encoding.length + 80).fill(0xff).subarray(3);
        let start = shift;
        const views = opaques.map((data) => {
          target.set(data, start);
          start += data.length;
          return target.subarray(start - data.length, start);
        });
        const expected = target.slice();
        expected.set(encoding, offset);
        expect(xdr_blobs.encodeInto(isAliased ? views : opaques, target, offset)).toBe(encoding.length);
        expectBytes(target, expected);
      },
    );
    fc.assert(property, PROPERTY_OPTIONS);
  });

  test("detects shared memory behind two SharedArrayBuffer objects", () => {
    const target = new Uint8Array(new SharedArrayBuffer(LARGE_BYTES + 4)).fill(7);
    xdr_blob.encodeInto(new Uint8Array(structuredClone(target.buffer), 0, LARGE_BYTES), target);
    expectBytes(xdr_blob.decode(target), new Uint8Array(LARGE_BYTES).fill(7));
  });

  test.each([4, LARGE_BYTES])(
    "fills a target exactly with %i bytes, and leaves a shorter one unchanged",
    (size) => {
      const target = new Uint8Array(size + 4);
      const [data] = createOpaques([size]);
      expect(catchXdrError(() => xdr_blob.encodeInto(data, target, 1)).reason).toBe(
        `the encoding needs ${size + 4} bytes at offset 1, but target has ${size + 4} bytes`,
      );
      expectBytes(target, new Uint8Array(size + 4));
      expect(xdr_blob.encodeInto(data, target)).toBe(size + 4);
    },
  );

  test.each([-1, 0.5, 9, Number.NaN, "0", null])("rejects the offset %j", (offset) => {
    expect(catchXdrError(() => xdr_blobs.encodeInto([], new Uint8Array(8), offset)).message).toContain(
      "blobs: expected an integer from 0 to 8 as offset",
    );
  });

  test.each([[undefined], [[]], [new ArrayBuffer(8)], [new Uint16Array(8)]])(
    "rejects the target %o",
    (target) => {
      expect(catchXdrError(() => xdr_blobs.encodeInto([], target)).reason).toContain(
        "expected a Uint8Array as target",
      );
    },
  );

  test.each([100, 5000, 5 * 1024 * 1024])("reuses one buffer for %i bytes, also after a failure", (size) => {
    const buffers = new Set();
    const text = defineCodec(
      "text",
      (writer, value: string) => {
        writer.string(value);
        buffers.add(writer.bytes.buffer);
      },
      (reader) => reader.string(),
    );
    const target = new Uint8Array(size + 4);
    for (let round = 0; round < 3; round++) {
      text.encodeInto("a".repeat(size), target);
      catchXdrError(() => text.encodeInto(1, target));
    }
    expect(buffers.size).toBe(1);
  });
});
