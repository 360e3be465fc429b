/** Generates random call sequences, each of which includes every boundary size. */
import * as fc from "fast-check";
import { MAX_PATTERN_OFFSET, type PlannedCall } from "./payloads.ts";

const KiB = 1024;

/** The sizes at which a codec, a record reader or a record writer changes its strategy. */
const THRESHOLDS = [64, 300, ...[2, 4, 8, 16, 32, 64, 128, 256, 1024].map((count) => count * KiB)];
/** A threshold may apply to the payload, to the body with its length word, or to the record with its header. */
const THRESHOLD_DELTAS = [-64, -4, -1, 0, 1];
/** In a pair of `size` and `size + delta`, the larger exceeds half of the record at one of these deltas. */
const HALF_RECORD_DELTAS = [0, 16, 32, 48, 64, 128];

const SIZE_LISTS = [
  [0],
  [1],
  ...THRESHOLDS.flatMap((threshold) => THRESHOLD_DELTAS.map((delta) => [threshold + delta])),
  ...[16 * KiB, 80 * KiB].flatMap((size) =>
    HALF_RECORD_DELTAS.map((delta, index) => (index % 2 ? [size, size + delta] : [size + delta, size])),
  ),
  [5, 0, 70, 3000],
  [100, 40 * KiB, 7],
  [100, 300 * KiB, 20 * KiB, 7],
  Array.from({ length: 9 }, () => 17 * KiB),
];

/** Leaves space for the headers in a datagram of 65,507 bytes. */
const MAX_DATAGRAM_PAYLOAD_BYTES = 65_000;
/** This many datagrams fit in a socket's default receive buffer, so none is dropped. */
const DATAGRAM_BATCH_SIZE = 3;

/** Batches of calls. The calls of one batch are all sent before any is awaited. */
export function createPlans(datagrams: boolean): fc.Arbitrary<PlannedCall[][]> {
  const sizeLists = SIZE_LISTS.filter(
    (sizes) => !datagrams || sizes.reduce((sum, size) => sum + size) <= MAX_DATAGRAM_PAYLOAD_BYTES,
  );
  const calls = sizeLists.map((sizes) =>
    fc.record<PlannedCall>({
      sizes: fc.constant(sizes),
      patternOffset: fc.nat(MAX_PATTERN_OFFSET),
      style: fc.constantFrom("call", "send", "message"),
      mutation: fc.constantFrom("overwrite", "transfer"),
      byteOffset: fc.constantFrom(0, 0, 3),
    }),
  );
  const batchSize = datagrams ? DATAGRAM_BATCH_SIZE : calls.length;
  return fc
    .noBias(fc.tuple(...calls))
    .chain((all) => fc.noBias(fc.shuffledSubarray(all, { minLength: all.length })))
    .map((all) =>
      Array.from({ length: Math.ceil(all.length / batchSize) }, (_, index) =>
        all.slice(index * batchSize, (index + 1) * batchSize),
      ),
    );
}
