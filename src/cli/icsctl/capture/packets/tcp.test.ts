import * as fc from "fast-check";
import { expect, test } from "vitest";
import { MAX_QUEUED_SEGMENTS } from "./limits.ts";
import { CaptureBuilder, TCP_FLAGS } from "./testing/capture-builder.ts";
import { parseCapture } from "./testing/collecting-sink.ts";

const [CLIENT, SERVER] = ["10.0.0.2:801", "10.0.0.1:2049"];
const { FIN, RST } = TCP_FLAGS;

/** Offsets count from the client's first byte. */
function createConnection({ hasHandshake = true, clientSequence = 1000 } = {}) {
  const builder = new CaptureBuilder();
  return {
    builder,
    ...builder.openConnection(CLIENT, SERVER, { hasHandshake, clientSequence }),
    sendAt: (offset: number, text: string, flags = 0) =>
      builder.addSegment(CLIENT, SERVER, {
        sequence: clientSequence + offset,
        payload: Buffer.from(text),
        flags,
      }),
    acknowledgeBytes: (offset: number) =>
      builder.addSegment(SERVER, CLIENT, { sequence: 5_000_000, acknowledgment: clientSequence + offset }),
    parseLive: () => parseCapture(builder.toPcap(), { isLive: true }),
    parseAll: () => parseCapture(builder.toPcap()),
  };
}

test("any segments give each captured byte once, in order, with exact gaps, also across wrap-around", async () => {
  const text = "abcdefghijklmnopqrstuvwxyz".repeat(4);
  const segments = fc.array(fc.tuple(fc.nat(80), fc.integer({ min: 1, max: 20 })), {
    minLength: 1,
    maxLength: 30,
    size: "max",
  });
  const sequences = fc.constantFrom(1, 2 ** 31 - 40, 2 ** 32 - 40);
  await fc.assert(
    fc.property(segments, sequences, fc.boolean(), (ranges, clientSequence, hasAcknowledgments) => {
      const { sendAt, acknowledgeBytes, parseAll } = createConnection({ clientSequence });
      const captured = Array(text.length).fill(" ");
      for (const [start, length] of ranges) {
        sendAt(start, text.slice(start, start + length));
        captured.splice(start, length, ...text.slice(start, start + length));
        if (hasAcknowledgments) acknowledgeBytes(captured.indexOf(" "));
      }
      const expected = captured
        .join("")
        .trimEnd()
        .replace(/ +/g, ({ length }) => `<${length}>`);
      expect(parseAll().texts).toEqual([expected]);
    }),
    { seed: 1, numRuns: 500 },
  );
});

test("a missing segment becomes a gap once the peer acknowledges it", () => {
  const { sendAt, acknowledgeBytes, parseLive } = createConnection();
  sendAt(0, "ab");
  sendAt(5, "fg");
  acknowledgeBytes(2);
  expect(parseLive().texts).toEqual(["ab"]);
  acknowledgeBytes(7);
  expect([parseLive().texts, parseLive().skipped]).toEqual([
    ["ab<3>fg"],
    { "TCP bytes missing from the capture": 3 },
  ]);
});

test("an acknowledgment captured before its data loses nothing", () => {
  const { sendAt, acknowledgeBytes, parseAll } = createConnection();
  acknowledgeBytes(2);
  sendAt(0, "ab");
  acknowledgeBytes(6);
  expect(parseAll().texts).toEqual(["ab<4>"]);
});

test("data that waited for a retransmission has the time of the retransmission", () => {
  const { builder, sendAt, parseAll } = createConnection();
  sendAt(2, "cd");
  const { timeUs } = builder;
  sendAt(0, "ab");
  expect(parseAll().streams[0].timesUs).toEqual([timeUs, timeUs]);
});

test("a queue at its limit declares a gap", () => {
  const { sendAt, parseLive } = createConnection();
  for (let index = 1; index <= MAX_QUEUED_SEGMENTS + 1; index++) sendAt(index, "x");
  expect(parseLive().texts).toEqual([`<1>${"x".repeat(MAX_QUEUED_SEGMENTS + 1)}`]);
});

test("a segment truncated by the snap length gives its captured bytes, then a gap", () => {
  const { builder, client, parseLive } = createConnection();
  client.sendData(Buffer.from("abcdefghij"), 5);
  const truncateFrames = (snapLength: number) => {
    builder.frames = builder.frames.map(({ bytes, timeUs, wireLength = bytes.length }) => ({
      bytes: bytes.subarray(0, snapLength),
      timeUs,
      wireLength,
    }));
    return parseLive().texts;
  };
  expect(truncateFrames(56)).toEqual(["ab<3>fg<3>"]);
  expect(truncateFrames(50)).toEqual(["<5><5>"]);
});

test.for(["", "?"])("the keep-alive %j adds nothing, also as the first captured segment", (garbage) => {
  const { sendAt, parseLive } = createConnection({ hasHandshake: false });
  sendAt(-1, garbage);
  sendAt(0, "ab");
  sendAt(1, garbage);
  sendAt(2, "cd");
  expect(parseLive().streams).toMatchObject([{ text: "abcd", isFromStart: false }]);
});

test("a SYN-ACK alone starts both directions", () => {
  const { builder, client, server, parseAll } = createConnection();
  builder.frames.shift();
  client.sendData(Buffer.from("call"));
  server.sendData(Buffer.from("reply"));
  const { streams } = parseAll();
  expect(streams).toMatchObject([
    { source: CLIENT, isFromStart: true },
    { source: SERVER, isFromStart: true },
  ]);
  expect(streams[0].connection).toBe(streams[1].connection);
});

test("a FIN waits for earlier data, and a later retransmission opens no stream", () => {
  const { sendAt, server, parseLive } = createConnection();
  sendAt(2, "cd", FIN);
  sendAt(0, "ab");
  server.sendFin();
  sendAt(0, "abcd");
  expect(parseLive().streams).toMatchObject([{ text: "abcd", isEnded: true }]);
});

test("duplicating every packet changes no stream", () => {
  const { builder, client, server, parseAll } = createConnection();
  client.sendData(Buffer.from("call"), 2);
  server.sendData(Buffer.from("reply"));
  client.sendFin();
  server.sendFin();
  builder.frames = builder.frames.flatMap((frame) => [frame, frame]);
  expect(parseAll().texts).toEqual(["call", "reply"]);
});

test.for([true, false])("reused ports start a new connection (handshake captured: %s)", (hasHandshake) => {
  for (const isClosed of [true, false]) {
    const { builder, client, server, sendAt, parseAll } = createConnection();
    client.sendData(Buffer.from("old"));
    if (isClosed) for (const side of [client, server]) side.sendFin();
    const next = builder.openConnection(CLIENT, SERVER, {
      hasHandshake,
      clientSequence: 3e9,
      serverSequence: 9,
    });
    next.client.sendData(Buffer.from("new"));
    sendAt(0, "old");
    next.client.sendData(Buffer.from("er"));
    const { streams } = parseAll();
    expect(streams).toMatchObject([{ text: "old" }, { text: "newer", isFromStart: hasHandshake }]);
    expect(streams[0].connection).not.toBe(streams[1].connection);
  }
});

test("an RST ends the connection after the segments in flight, unless it is outside the window", () => {
  for (const [offset, isEnded] of [
    [4, true],
    [2 ** 31, false],
  ] as const) {
    const { builder, client, server, sendAt, parseLive } = createConnection();
    client.sendData(Buffer.from("call"));
    sendAt(offset, "diagnostic", RST);
    server.sendData(Buffer.from("reply"));
    builder.timeUs += 2e6;
    builder.addDatagram(CLIENT, SERVER, Buffer.alloc(0));
    expect(parseLive().streams).toMatchObject([
      { text: "call", isEnded },
      { text: "reply", isEnded },
    ]);
  }
});
