/** Recognizes ONC RPC messages (RFC 5531) by their headers, since a capture does not say which ports carry them. */
import { getFragmentBytes } from "./record-splitter.ts";

/** Results of `findBodyStart`. */
export const INVALID = -1;
export const TRUNCATED = -2;

const MAX_AUTH_BYTES = 400;
const MAX_ACCEPT_STAT = 5;
const PROG_MISMATCH = 2;
/** The mark, xid, msg_type and the word after it. */
const MIN_CANDIDATE_BYTES = 16;
/** A false match discards up to this many bytes, so a search accepts less than a synchronized stream does. */
const MAX_CANDIDATE_FRAGMENT_BYTES = 16 * 1024 * 1024;
const FIRST_ASSIGNED_PROGRAM = 100_000;

/** Returns the offset after the `opaque_auth` at `offset`, which may exceed `end`, or a negative result. */
function skipAuth(view: DataView, offset: number, end: number): number {
  if (offset + 8 > end) return TRUNCATED;
  const length = view.getUint32(offset + 4);
  return length > MAX_AUTH_BYTES ? INVALID : offset + 8 + length + (-length & 3);
}

function findReplyBodyStart(view: DataView, start: number, end: number): number {
  const replyStatus = view.getUint32(start + 8);
  if (replyStatus > 1) return INVALID;
  const isDenied = replyStatus === 1;
  const offset = isDenied ? start + 12 : skipAuth(view, start + 12, end);
  if (offset < 0) return offset;
  if (offset + 4 > end) return TRUNCATED;
  const status = view.getUint32(offset);
  if (isDenied) return status > 1 ? INVALID : offset + (status === 0 ? 12 : 8);
  return status > MAX_ACCEPT_STAT ? INVALID : offset + (status === PROG_MISMATCH ? 12 : 4);
}

/** Validates the call or reply header at `start`. Returns the offset of its body, `INVALID` or `TRUNCATED`. */
export function findBodyStart(view: DataView, start: number, end: number): number {
  if (start + 12 > end) return TRUNCATED;
  const messageType = view.getUint32(start + 4);
  let offset = INVALID;
  if (messageType === 1) {
    offset = findReplyBodyStart(view, start, end);
  } else if (messageType === 0 && view.getUint32(start + 8) === 2) {
    offset = skipAuth(view, start + 24, end);
    if (offset >= 0) offset = skipAuth(view, offset, end);
  }
  return offset > end ? TRUNCATED : offset;
}

/** Whether the call at `start` has numbers in the ranges that IANA assigns and that programs use. */
function hasTypicalNumbers(view: DataView, start: number): boolean {
  return (
    view.getUint32(start + 12) >= FIRST_ASSIGNED_PROGRAM &&
    view.getUint32(start + 16) <= 0xffff &&
    view.getUint32(start + 20) <= 0xffff &&
    view.getUint32(start + 24) < 1_000_000
  );
}

/**
 * Whether an ONC RPC record starts at `offset`, or undefined if more bytes are needed. A valid header is not
 * sufficient: XDR bodies often contain the words 1, 0, 0, 0, 0 of a reply.
 */
export function isOncRecordStart(
  view: DataView,
  offset: number,
  isSegmentStart: boolean,
  hasCall: (xid: number) => boolean,
): boolean | undefined {
  const end = view.byteLength;
  if (offset + MIN_CANDIDATE_BYTES > end) return undefined;
  const messageType = view.getUint32(offset + 8);
  if (messageType > 1) return false;
  const mark = view.getInt32(offset);
  const length = getFragmentBytes(mark);
  if (length > MAX_CANDIDATE_FRAGMENT_BYTES) return false;
  const start = offset + 4;
  const next = start + length;
  const bodyStart = findBodyStart(view, start, Math.min(next, end));
  if (bodyStart < 0) return bodyStart === TRUNCATED && next > end ? undefined : false;

  const isLastFragment = mark < 0;
  if (isLastFragment) {
    const nextBodyStart = findBodyStart(view, next + 4, end);
    if (nextBodyStart >= 0 || next === end) return true;
    // A record that unrelated bytes follow is payload, such as a capture file that is written over NFS.
    if (nextBodyStart === INVALID && !isSegmentStart) return false;
    if (isSegmentStart) return true;
  }
  return messageType === 0 ? hasTypicalNumbers(view, start) : hasCall(view.getUint32(start));
}
