import { execFileSync } from "node:child_process";
import { mkdtempDisposableSync, writeFileSync } from "node:fs";
import { open } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { constants, gunzipSync, gzipSync } from "node:zlib";
import { afterAll, expect, test } from "vitest";
import { readCapture } from "./index.ts";
import { createEthernetFrame, createUdpPacket, START_TIME_US, toUint32 } from "./testing/capture-builder.ts";
import { CollectingSink, parseCapture } from "./testing/collecting-sink.ts";
import { PcapngSection } from "./testing/pcapng-builder.ts";
import { createSampleCapture, SAMPLE_TEXTS } from "./testing/sample-capture.ts";

const directory = mkdtempDisposableSync(join(tmpdir(), "ics-capture-"));
afterAll(() => directory.remove());
const SAMPLE = createSampleCapture().toPcap();
const TRUNCATED = "incomplete records at the end of a truncated capture";
const createPacket = (text: string) => createUdpPacket("10.0.0.2:1", "10.0.0.1:2", Buffer.from(text));

async function readBytes(bytes: Uint8Array, sink = new CollectingSink()) {
  const path = join(directory.path, "capture");
  writeFileSync(path, bytes);
  await readCapture(path, sink, sink.counters);
  return sink;
}

test.for(["microseconds", "nanoseconds", "modified"] as const)(
  "pcap (%s) is read in either byte order and any chunk size",
  (variant) => {
    for (const isLittleEndian of [true, false]) {
      for (const chunkBytes of [1, 7, 4096]) {
        const sink = parseCapture(createSampleCapture().toPcap({ variant, isLittleEndian }), { chunkBytes });
        expect(sink.texts).toEqual(SAMPLE_TEXTS);
        expect(sink.datagrams[1].timeUs).toBe(START_TIME_US + 20);
        expect(sink.skipped).toEqual({});
      }
    }
  },
);

test.for([1, 4096])(
  "each pcapng section has its own byte order and interfaces (chunks of %i)",
  (chunkBytes) => {
    const first = new PcapngSection(true)
      .addInterface(1, { resolution: 9 })
      .addInterface(101, { resolution: 0x80 + 20, offsetSeconds: -10 })
      .addPacket(0, 1_800_000_000_123_456_999n, createEthernetFrame(createPacket("nanoseconds")))
      .addBlock(0xbad, [Buffer.alloc(100)])
      .addBlock(5, [Buffer.alloc(12)])
      .addPacket(1, (1_800_000_000n << 20n) + (1n << 19n), createPacket("binary"), true);
    const second = new PcapngSection(false)
      .addInterface(101, { resolution: 3, offsetSeconds: 100, snapLength: 34 })
      .addPacket(0, 5n, createPacket("milli"), true)
      .addPacket(1, 5n, createPacket("undeclared"))
      .addBlock(3, [toUint32(34), createPacket("simple")])
      .addBlock(3, [toUint32(35), createPacket("simple!").subarray(0, 34)]);
    const sink = parseCapture(Buffer.concat([first.toBytes(), second.toBytes()]), { chunkBytes });
    expect(sink.datagrams.map(({ text, timeUs }) => [text, timeUs])).toEqual([
      ["nanoseconds", 1_800_000_000_123_456],
      ["binary", 1_799_999_990_500_000],
      ["milli", 100_005_000],
      ["simple", 100_005_000],
      ["simple<1>", 100_005_000],
    ]);
    expect(sink.skipped).toEqual({
      "pcapng blocks of an unknown type": 1,
      "pcapng packets of an undeclared interface": 1,
    });
  },
);

test("a capture truncated at any byte gives its whole packets, and a count", () => {
  const section = new PcapngSection().addInterface(101);
  const ends = ["a", "b"].map((text) => section.addPacket(0, 0n, createPacket(text)).toBytes().length);
  for (let length = ends[0] + 1; length < ends[1]; length++) {
    const sink = parseCapture(section.toBytes().subarray(0, length));
    expect([sink.texts, sink.skipped]).toEqual([["a"], { [TRUNCATED]: 1 }]);
  }
  const sink = parseCapture(SAMPLE.subarray(0, -1));
  expect([sink.texts, sink.skipped]).toEqual([SAMPLE_TEXTS, { [TRUNCATED]: 1 }]);
});

test("gzip is detected by its magic number, also with several members or trailing padding", async () => {
  const members = Buffer.concat([gzipSync(SAMPLE.subarray(0, 99)), gzipSync(SAMPLE.subarray(99))]);
  for (const bytes of [gzipSync(SAMPLE), members, Buffer.concat([members, Buffer.alloc(3 * 2 ** 20)])]) {
    const sink = await readBytes(bytes);
    expect([sink.texts, sink.skipped]).toEqual([SAMPLE_TEXTS, {}]);
  }
});

test("a truncated gzip file gives every packet that can be decompressed", async () => {
  const builder = createSampleCapture();
  for (let index = 0; index < 2000; index++)
    builder.addDatagram("10.0.0.2:1", "10.0.0.1:2", Buffer.alloc(1000, index));
  const compressed = gzipSync(builder.toPcap());
  for (const missingBytes of [1, 8, 2000]) {
    const bytes = compressed.subarray(0, -missingBytes);
    const expected = parseCapture(gunzipSync(bytes, { finishFlush: constants.Z_SYNC_FLUSH }));
    const sink = await readBytes(bytes);
    expect(sink.datagrams.length).toBe(expected.datagrams.length);
    expect(sink.skipped["truncated gzip streams"]).toBe(1);
  }
});

test("input that is not a capture is rejected with its path and the cause", async () => {
  await expect(readBytes(Buffer.from("text"))).rejects.toThrow(
    /capture': not a pcap or pcapng capture: .* 0x74657874/,
  );
  await expect(readBytes(Buffer.alloc(0))).rejects.toThrow("the input has only 0 bytes");
  await expect(readBytes(Buffer.from("1f8b00000000", "hex"))).rejects.toThrow("invalid gzip data");
  const sink = new CollectingSink();
  await expect(readCapture(join(directory.path, "missing"), sink, sink.counters)).rejects.toThrow(
    "missing': no such file",
  );
});

test("a corrupt record is reported with its offset, after everything before it", async () => {
  const sink = new CollectingSink();
  await expect(readBytes(Buffer.concat([SAMPLE, Buffer.alloc(16, 255)]), sink)).rejects.toThrow(
    `invalid capture at byte ${SAMPLE.length}: record length 4294967295 exceeds`,
  );
  expect(sink.texts).toEqual(SAMPLE_TEXTS);
});

test.for([false, true])(
  "packets of a live pipe are delivered before it closes (gzip: %s)",
  async (isCompressed) => {
    const path = join(directory.path, `pipe-${isCompressed}`);
    execFileSync("mkfifo", [path]);
    const sink = new CollectingSink();
    const chunkEnd = Promise.withResolvers<void>();
    sink.onChunkEnd = async () => chunkEnd.resolve();
    const reading = readCapture(path, sink, sink.counters);
    const pipe = await open(path, "w");
    await pipe.write(isCompressed ? gzipSync(SAMPLE) : SAMPLE);
    await chunkEnd.promise;
    expect(sink.texts).toEqual(SAMPLE_TEXTS);
    await pipe.close();
    await reading;
  },
);
