import * as fc from "fast-check";
import { expect } from "vitest";
import { applyMutation, defineFuzzTest, MUTATIONS } from "../../../testing/fuzz.ts";
import { formatRecordedCall } from "../recording/format.ts";
import { parseRecordedCall } from "../recording/parse-line.ts";
import { loadProcedureTable } from "../recording/procedure-table.ts";
import {
  CLIENT,
  createTestDecoder,
  encodeCall,
  encodeRecord,
  encodeReply,
  encodeWords,
  openIcsChannel,
  SERVER,
} from "./testing/traffic.ts";

const LARGE_BODY = new Array(300).fill(1);
const CALLS = [
  encodeCall(1, [5], [1, 9, 0, 1000, 100, 0]),
  encodeCall(2, [8, 77, 1, 0], [6, 1, 0, 77, 2, 0]),
  encodeCall(3, LARGE_BODY),
];
const REPLIES = [
  encodeWords(1, 1, 0, 0, 0, 2, 1, 3),
  encodeReply(2, [8, 77, 1, 0]),
  encodeReply(3, LARGE_BODY),
];
const ICS_CALLS = [
  encodeWords(1, 7, 1, 1, 0, 0x0401_0004, 4, 9, 0, 1000, 100, 0, 5, 6),
  encodeWords(2, 7, 1, 1, 0, 0),
];
const ICS_REPLIES = [encodeWords(1, 0x1_0000, 1200, ...LARGE_BODY), encodeWords(2, 0x0100_0010, 12, 0, 0, 0)];

const STREAM_FAULTS = fc.record({
  mutation: MUTATIONS,
  fragmentBytes: fc.constantFrom(Infinity, Infinity, 20, 600),
  segmentBytes: fc.integer({ min: 3, max: 2000 }),
  lostIndex: fc.nat(20),
});

/** Returns whether a non-zero byte was sent. Zeros are empty fragments, and the packet reader counts gaps. */
function sendStream(stream, messages, { mutation, fragmentBytes, segmentBytes, lostIndex }) {
  const bytes = applyMutation(
    Buffer.concat(messages.map((each) => encodeRecord(each, fragmentBytes))),
    mutation,
  );
  let hasData = false;
  for (let index = 0; index * segmentBytes < bytes.length; index++) {
    const segment = bytes.subarray(index * segmentBytes, (index + 1) * segmentBytes);
    if (index === lostIndex) stream.skipBytes(segment.length);
    else stream.sendBytes(segment);
    hasData ||= index !== lostIndex && segment.some(Boolean);
  }
  return hasData;
}

defineFuzzTest(
  "corrupt traffic completes each call once, with a line that reads back",
  { cases: 3000, outcomes: ["calls", "no calls"] },
  async () => {
    const table = await loadProcedureTable(undefined);
    const transports = fc.constantFrom("tcp", "mid-stream", "udp", "ics");
    return [
      fc.tuple(transports, fc.boolean(), STREAM_FAULTS, STREAM_FAULTS),
      ([transport, keepsBodies, callFaults, replyFaults]) => {
        const decoder = createTestDecoder(keepsBodies);
        let hasData = true;
        if (transport === "udp") {
          for (const call of CALLS)
            decoder.sendDatagram(CLIENT, SERVER, applyMutation(call, callFaults.mutation));
          for (const reply of REPLIES)
            decoder.sendDatagram(SERVER, CLIENT, applyMutation(reply, replyFaults.mutation));
        } else if (transport === "ics") {
          const { server } = openIcsChannel(decoder, 5, 1);
          hasData = sendStream(openIcsChannel(decoder, 7, 1).client, ICS_CALLS, callFaults);
          sendStream(server, ICS_REPLIES, replyFaults);
        } else {
          const { client, server } = decoder.openConnection(transport === "tcp");
          hasData = sendStream(client, CALLS, callFaults);
          sendStream(server, REPLIES, replyFaults);
        }
        const { calls, skipped } = decoder.finishCapture();
        expect(decoder.completedCalls).toHaveLength(calls.length);
        expect(new Set(decoder.completedCalls).size).toBe(calls.length);
        for (const call of calls)
          expect(parseRecordedCall(formatRecordedCall(call, table), table).args.toHex()).toBe(
            call.args.toHex(),
          );
        if (hasData && calls.length === 0) expect(skipped).not.toEqual({});
        return calls.length > 0 ? "calls" : "no calls";
      },
    ];
  },
);
