import { expect, test } from "vitest";
import { MAX_CLOSED_CONNECTIONS, MAX_FLOWS, MAX_QUEUED_BYTES } from "./limits.ts";
import { CaptureBuilder } from "./testing/capture-builder.ts";
import { parseCapture } from "./testing/collecting-sink.ts";

const SERVER = "10.255.0.1:2049";
const getClient = (index: number) => `10.0.0.${index >> 16}:${index & 0xffff}`;

test("the least recently used flows are evicted at the limit, and counted", () => {
  const builder = new CaptureBuilder();
  const evictedCount = MAX_CLOSED_CONNECTIONS + 2;
  const payload = Buffer.from("ab");
  for (let index = 0; index < MAX_FLOWS + evictedCount; index++) {
    builder.addSegment(getClient(index), SERVER, { sequence: 0, payload });
    if (index <= MAX_FLOWS) builder.addDatagram(getClient(index), SERVER, payload);
    if (index % 10_000 === 0) builder.addSegment(getClient(0), SERVER, { sequence: 2 });
  }
  const sink = parseCapture(builder.toPcap(), { isLive: true });
  expect(sink.streams.length).toBe(MAX_FLOWS + evictedCount);
  expect(sink.streams.filter(({ isEnded }) => isEnded).length).toBe(evictedCount);
  expect(sink.streams[0].isEnded).toBe(false);
  expect(sink.skipped).toEqual({
    [`idle TCP connections evicted at the limit of ${MAX_FLOWS}`]: evictedCount,
    [`idle UDP flows evicted at the limit of ${MAX_FLOWS}`]: 1,
  });
});

test("the oldest queue is delivered when all the queues together exceed their limit", () => {
  const builder = new CaptureBuilder();
  const payload = Buffer.alloc(60_000, "x");
  for (const [index, byteCount] of [0.2 * MAX_QUEUED_BYTES, 0.9 * MAX_QUEUED_BYTES].entries()) {
    builder.openConnection(getClient(index), SERVER, { clientSequence: 1 });
    for (let sequence = 4; sequence < byteCount; sequence += payload.length) {
      builder.addSegment(getClient(index), SERVER, { sequence, payload });
    }
  }
  const { streams } = parseCapture(builder.toPcap(), { isLive: true });
  expect(streams.map(({ source, text }) => [source, text.slice(0, 4)])).toEqual([[getClient(0), "<3>x"]]);
});
