import * as fc from "fast-check";
import {
  applyEdits,
  applyMutation,
  catchExpectedError,
  createEditsArbitrary,
  defineFuzzTest,
  MUTATIONS,
} from "../../../../testing/fuzz.ts";
import { CaptureFormatError } from "./container.ts";
import { CaptureBuilder, encodePcap } from "./testing/capture-builder.ts";
import { type CollectingSink, parseCapture } from "./testing/collecting-sink.ts";
import { PcapngSection } from "./testing/pcapng-builder.ts";
import { createSampleCapture } from "./testing/sample-capture.ts";

const { frames } = createSampleCapture();
const getOutcome = (sink: CollectingSink) => (sink.counters.entries().length > 0 ? "skipped" : "decoded");

defineFuzzTest(
  "a mutated capture file is decoded or rejected",
  { cases: 4000, outcomes: ["decoded", "skipped", "rejected"] },
  async () => {
    const section = new PcapngSection(false).addInterface(1, { resolution: 9 });
    for (const { bytes, timeUs } of frames) section.addPacket(0, BigInt(timeUs), bytes);
    const files = fc.constantFrom(section.toBytes(), encodePcap(frames, { isLittleEndian: false }));
    return [
      fc.tuple(files, MUTATIONS, fc.integer({ min: 1, max: 2000 })),
      ([file, mutation, chunkBytes]) => {
        const result = catchExpectedError(
          () => parseCapture(applyMutation(file, mutation), { chunkBytes }),
          CaptureFormatError,
        );
        return result instanceof CaptureFormatError ? "rejected" : getOutcome(result);
      },
    ];
  },
);

defineFuzzTest(
  "mutated, truncated and reordered packets never cause an error",
  { cases: 4000, outcomes: ["decoded", "skipped"] },
  async () => {
    const frame = fc
      .tuple(fc.constantFrom(...frames), MUTATIONS, fc.nat(200))
      .map(([{ bytes, timeUs }, mutation, snapLength]) => ({
        bytes: applyMutation(bytes, mutation).subarray(0, snapLength),
        timeUs,
        wireLength: bytes.length,
      }));
    return [
      fc.tuple(createEditsArbitrary(frame), fc.constantFrom(1, 1, 1, 1, 0, 101, 113, 276)),
      ([edits, linkType]) => getOutcome(parseCapture(encodePcap(applyEdits(frames, edits), { linkType }))),
    ];
  },
);

defineFuzzTest(
  "any sequence of TCP flags keeps the contract of a stream",
  { cases: 2000, outcomes: ["decoded", "skipped"] },
  async () => {
    const sequence = fc.oneof({ weight: 9, arbitrary: fc.nat(12) }, { weight: 1, arbitrary: fc.integer() });
    const segment = fc.record({
      isReply: fc.boolean(),
      sequence,
      acknowledgment: fc.option(sequence, { nil: undefined }),
      flags: fc.constantFrom(0, 0, 0, 1, 2, 3, 4),
      payload: fc.uint8Array({ maxLength: 4 }),
    });
    return [
      fc.array(segment, { maxLength: 20, size: "max" }),
      (segments) => {
        const builder = new CaptureBuilder();
        for (const each of segments) {
          builder.addSegment(`10.0.0.1:${each.isReply ? 1 : 2}`, `10.0.0.1:${each.isReply ? 2 : 1}`, each);
          builder.timeUs += 300_000;
        }
        return getOutcome(parseCapture(builder.toPcap()));
      },
    ];
  },
);
