import { deepStrictEqual, ok } from "node:assert";
import * as fc from "fast-check";
import { XdrError } from "../../xdr/index.ts";
import { decodeMetadata } from "../ics/common/metadata.ts";
import type { IncomingCall, Slice } from "../ics/common/transport.ts";
import { applyMutation, defineFuzzTest, MUTATIONS } from "../testing/fuzz.ts";
import * as ics from "./channels/frames.ts";
import * as onc from "./onc/messages.ts";
import { createCall, createSuccessReply, encodeWords } from "./onc/testing/wire.ts";

const AUTH_SYS = [0, 3, 0x626f_7800, 1000, 100, 1, 4];
const METADATA = [1, 1, 0x6b00_0000, 1, 0x7600_0000];

const createCallParser = (read) => (message: Slice) => {
  const header = {} as IncomingCall;
  return [read(message, header), header, header.encodedMetadata && decodeMetadata(header.encodedMetadata)];
};

const createReplyParser = (read) => (message: Slice) => {
  const replies: unknown[] = [];
  read(message, {
    replied: (xid) => replies.push(xid),
    refused: (xid, failure) => replies.push({ xid, failure }),
  });
  deepStrictEqual(replies.length, 1);
  return replies;
};

const TARGETS = [
  {
    name: "an ICS call",
    read: createCallParser(ics.readCall),
    valid: [
      [9, 1, 1, 1, 500, 8, 2, 3],
      [9, 1, 1, 1, 0, 0x0102_0004, 4, 8, 1, 2, 3, 4],
      [9, 1, 1, 1, 500, 0x0400_0004, ...AUTH_SYS, 2],
      [9, 1, 1, 1, 500, 0x0800_0004, 4 * METADATA.length, ...METADATA, 2],
      [9, 1, 1, 1, 500, 0x0c00_0004, 4 * METADATA.length, ...AUTH_SYS, ...METADATA, 2],
    ],
  },
  {
    name: "an ICS reply",
    read: createReplyParser(ics.readReply),
    valid: [
      [9, 4, 5],
      [9, 0x0001_0004, 8, 1, 2, 3],
      [9, 0x0100_0018, 2, 0, 1, 2, 4, 0],
    ],
  },
  {
    name: "an ONC call",
    read: createCallParser(onc.readCall),
    valid: [createCall(9, 1, [2, 3]), createCall(9, 1, [2, 3], [1, 4 * AUTH_SYS.length, ...AUTH_SYS])],
  },
  {
    name: "an ONC reply",
    read: createReplyParser(onc.readReply),
    valid: [createSuccessReply(9, 5), [9, 1, 0, 2, 4, 7, 2, 1, 3], [9, 1, 1, 0, 2, 2], [9, 1, 1, 1, 5]],
  },
];

/** Parses `message` with `margin` bytes of `filler` on each side, as in a socket's read buffer. */
function readWithMargins(filler: number, margin: number, message: Buffer, read: (message: Slice) => unknown) {
  const bytes = new Uint8Array(message.length + 2 * margin).fill(filler);
  bytes.set(message, margin);
  const slice = {
    bytes,
    view: new DataView(bytes.buffer),
    start: margin,
    end: margin + message.length,
  } as Slice;
  try {
    const header = read(slice);
    ok(margin <= slice.start && slice.start <= slice.end && slice.end === margin + message.length);
    return { header, bodyAt: slice.start - margin };
  } catch (error) {
    if (error instanceof XdrError || /^the peer sent a malformed/.test(error.message)) return undefined;
    throw error;
  }
}

for (const { name, read, valid } of TARGETS) {
  const options = { cases: 2000, outcomes: ["accepted", "rejected"] };
  defineFuzzTest(
    `${name} is parsed or rejected as malformed, independently of adjacent bytes`,
    options,
    async () => [
      fc.tuple(fc.constantFrom(...valid), MUTATIONS),
      ([words, damage]) => {
        const message = applyMutation(encodeWords(words), damage);
        const expected = readWithMargins(0, 0, message, read);
        for (const filler of [0, 0xff]) deepStrictEqual(readWithMargins(filler, 13, message, read), expected);
        return expected ? "accepted" : "rejected";
      },
    ],
  );
}
