import { deepStrictEqual, ok } from "node:assert";
import * as fc from "fast-check";
import { applyMutation, defineFuzzTest, MUTATIONS } from "../../../testing/fuzz.ts";
import {
  ADD,
  createCall,
  createSuccessReply,
  encodeRecord,
  encodeWords,
  LAST_FRAGMENT,
} from "../testing/wire.ts";
import { ProbeReplyParser, ProbeResponder } from "./probe.ts";
import { createAuthError, createProbe, createStartTlsReply } from "./testing/peers.ts";

const EXPECTED_ERRORS =
  /^the peer (sent|started)|^the reply has xid|^the server does not support|exceeds the limit/;

/** Generates `messages` as a stream, with a mutation of either one message or the record marks too. */
function createStreams(messages: number[][]) {
  const message = fc.constantFrom(...messages);
  const mutatedRecord = fc.tuple(message, MUTATIONS).map(([words, mutation]) => {
    const body = applyMutation(encodeWords(words), mutation);
    return Buffer.concat([encodeWords([LAST_FRAGMENT + body.length]), body]);
  });
  const mutatedFraming = fc
    .tuple(message, MUTATIONS)
    .map(([words, mutation]) => applyMutation(encodeRecord(words), mutation));
  const records = fc.array(fc.oneof(message.map(encodeRecord), mutatedRecord, mutatedFraming), {
    minLength: 1,
    maxLength: 3,
  });
  return fc.tuple(
    records.map((each) => Buffer.concat(each)),
    fc.integer({ min: 1, max: 200 }),
  );
}

/** Calls `pushChunk` until it returns true. Returns the outcome, and the number of bytes that were passed. */
function feedChunks(bytes: Buffer, chunkBytes: number, pushChunk: (chunk: Buffer) => boolean) {
  for (let offset = 0; offset < bytes.length; offset += chunkBytes) {
    const end = Math.min(offset + chunkBytes, bytes.length);
    try {
      if (pushChunk(bytes.subarray(offset, end))) return { outcome: "upgraded", end };
    } catch (error) {
      if (!EXPECTED_ERRORS.test(error.message)) throw error;
      return { outcome: "dropped", end };
    }
  }
  return { outcome: "waiting", end: bytes.length };
}

/** Reassembles the complete records of `bytes`, independently of `RecordReader`. */
function splitRecords(bytes: Buffer) {
  const records = [];
  let fragments = [];
  let recordEnd = 0;
  for (let offset = 0; offset + 4 <= bytes.length;) {
    const mark = bytes.readUInt32BE(offset);
    const start = offset + 4;
    offset = start + (mark % LAST_FRAGMENT);
    if (offset > bytes.length) break;
    fragments.push(bytes.subarray(start, offset));
    if (mark < LAST_FRAGMENT) continue;
    records.push(Buffer.concat(fragments));
    fragments = [];
    recordEnd = offset;
  }
  return { records, trailingBytes: bytes.length - recordEnd };
}

const OPTIONS = { cases: 3000, outcomes: ["upgraded", "dropped", "waiting"] };

defineFuzzTest(
  "a listener upgrades only at the end of a valid probe, and accepts only procedure 0",
  OPTIONS,
  async () => [
    createStreams([
      createProbe(1),
      createCall(2, 0),
      createCall(3, ADD, [2, 3]),
      createCall(4, ADD, Array(300).fill(0)),
    ]),
    ([bytes, chunkBytes]) => {
      const responder = new ProbeResponder("", { findNullCallFailure() {}, onPlaintextCall() {} });
      const output = [];
      const { outcome, end } = feedChunks(bytes, chunkBytes, (chunk) => {
        output.push(responder.push(chunk));
        return responder.isComplete;
      });
      const { records: calls, trailingBytes } = splitRecords(bytes.subarray(0, end));
      const replies = splitRecords(Buffer.concat(output)).records;
      if (outcome !== "dropped") deepStrictEqual(replies.length, calls.length);
      for (const [index, reply] of replies.entries()) {
        deepStrictEqual(reply.readInt32BE(0), calls[index].readInt32BE(0));
        ok(reply.readInt32BE(8) === 1 || calls[index].readInt32BE(20) === 0);
      }
      deepStrictEqual(
        replies.findIndex((reply) => reply.length === 32),
        outcome === "upgraded" ? calls.length - 1 : -1,
      );
      if (outcome === "upgraded") {
        deepStrictEqual(trailingBytes, 0);
        deepStrictEqual(calls.at(-1).subarray(20, 40), encodeWords([0, 7, 0, 0, 0]));
      }
      return outcome;
    },
  ],
);

defineFuzzTest("a client upgrades only at the end of a STARTTLS reply with its xid", OPTIONS, async () => [
  createStreams([createStartTlsReply(1), createSuccessReply(1), createAuthError(1, 2)]),
  ([bytes, chunkBytes]) => {
    const parser = new ProbeReplyParser(1);
    const { outcome, end } = feedChunks(bytes, chunkBytes, (chunk) => parser.push(chunk));
    const { records, trailingBytes } = splitRecords(bytes.subarray(0, end));
    if (outcome === "waiting") deepStrictEqual(records, []);
    if (outcome === "upgraded") {
      deepStrictEqual([records.length, trailingBytes], [1, 0]);
      deepStrictEqual(records[0].subarray(0, 28), encodeWords(createStartTlsReply(1).slice(0, 7)));
    }
    return outcome;
  },
]);
