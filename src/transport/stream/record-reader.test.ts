import * as fc from "fast-check";
import { expect, test } from "vitest";
import { createDataView, LAST_FRAGMENT, RecordReader } from "./record-reader.ts";

function encodeFragment(bytes: Uint8Array, last: boolean, length = bytes.length) {
  const mark = Buffer.alloc(4);
  mark.writeUInt32BE(length + (last ? LAST_FRAGMENT : 0));
  return Buffer.concat([mark, bytes]);
}

function createReader(maxRecordBytes, deliverRecord, overrides = {}) {
  const sink = {
    skipsOversized: false,
    deliverRecord,
    canDeliver: () => true,
    tryAllocate: () => true,
    ...overrides,
  };
  return new RecordReader(maxRecordBytes, sink);
}

function pushBytes(reader: RecordReader, bytes: Uint8Array) {
  return reader.push(bytes, createDataView(bytes), bytes.length, false);
}

test("any fragmentation and chunking gives the same records, copied or read in place", async () => {
  const records = fc.array(fc.array(fc.uint8Array({ maxLength: 40 }), { minLength: 1, maxLength: 4 }));
  const chunks = fc.array(fc.tuple(fc.integer({ min: 1, max: 60 }), fc.boolean()), { minLength: 1 });
  const property = fc.property(records, chunks, (sent, readPlans) => {
    const stream = Buffer.concat(
      sent.flatMap((parts) => parts.map((part, at) => encodeFragment(part, at === parts.length - 1))),
    );
    const seen: Uint8Array[] = [];
    const reader = createReader(160, ({ bytes, start, end, retainable }) => {
      seen.push(retainable ? bytes.subarray(start, end) : Buffer.from(bytes.subarray(start, end)));
    });
    for (let pos = 0, turn = 0; pos < stream.length; turn++) {
      const [size, inPlace] = readPlans[turn % readPlans.length];
      const gap = inPlace ? reader.getReadTarget(1) : undefined;
      const chunk = Buffer.from(stream.subarray(pos, pos + Math.min(size, gap?.length ?? size)));
      gap?.set(chunk);
      if (gap) reader.commitBytes(chunk.length);
      else pushBytes(reader, chunk);
      chunk.fill(0xee);
      pos += chunk.length;
    }
    expect(seen.map((each) => Buffer.from(each))).toEqual(sent.map((parts) => Buffer.concat(parts)));
  });
  await fc.assert(property, { seed: 1, numRuns: 500 });
});

test("the size limit is on the sum of the fragments", () => {
  const reader = createReader(10, () => expect.unreachable());
  pushBytes(reader, encodeFragment(new Uint8Array(6), false));
  expect(() => pushBytes(reader, encodeFragment(new Uint8Array(0), true, 5))).toThrow(
    /11 bytes .* limit of 10/,
  );
});

test("the buffer for a declared length grows only as bytes arrive", () => {
  const reader = createReader(2 ** 30, () => expect.unreachable());
  pushBytes(reader, encodeFragment(new Uint8Array(8), true, 2 ** 30));
  expect(reader.getReadTarget(1)?.length).toBeLessThan(1024);
});

test("records are identical wherever the sink suspends the reader, and oversized ones are skipped", async () => {
  const fragments = fc.array(fc.constantFrom(0, 3, 1500, 5000), { minLength: 1, maxLength: 3 });
  const property = fc.property(
    fc.array(fragments),
    fc.integer({ min: 100, max: 20_000 }),
    fc.array(fc.boolean(), { minLength: 1 }),
    (records, chunkBytes, decisions) => {
      const stream = Buffer.concat(
        records.flatMap((sizes, index) =>
          sizes.map((size, at) => encodeFragment(Buffer.alloc(size, index), at === sizes.length - 1)),
        ),
      );
      const seen: unknown[] = [];
      let [wasDenied, decisionCount] = [false, 0];
      const getNextDecision = () => {
        wasDenied = !wasDenied && decisions[decisionCount++ % decisions.length];
        return !wasDenied;
      };
      const describeRecord = ({ bytes, start, end }, size = end - start) =>
        seen.push([size, [...new Set(bytes.subarray(start, end))]]);
      const reader = createReader(8000, describeRecord, {
        skipsOversized: true,
        deliverOversizedRecord: describeRecord,
        canDeliver: getNextDecision,
        tryAllocate: getNextDecision,
      });
      for (let pos = 0; pos < stream.length || reader.hasCompleteRecord;) {
        pos += pushBytes(reader, stream.subarray(pos, pos + chunkBytes));
      }
      const sizes = records.map((each) => each.reduce((sum, size) => sum + size));
      expect(seen).toEqual(sizes.map((size, index) => [size, size > 0 ? [index] : []]));
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 300 });
});
