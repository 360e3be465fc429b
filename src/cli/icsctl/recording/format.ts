// The JSON Lines form of a recording, as docs/icsctl/recordings.md specifies it.

import { escapeControlCharacters, getErrorMessage } from "../../../util/text.ts";
import type { BodyCodec } from "./body-codec.ts";
import { parseRecordedCall } from "./parse-line.ts";
import type { ProcedureTable } from "./procedure-table.ts";
import { formatLineLocation, MAX_LINE_BYTES, readLines } from "./read-lines.ts";
import type { RecordedCall } from "./recorded-call.ts";

/** Two bodies of this size, and the other fields, fit in one line. */
const MAX_BODY_TEXT_BYTES = MAX_LINE_BYTES / 2 - 2 ** 20;
const MAX_CACHED_CLIENTS = 1024;

// Most fields repeat from call to call, and a line with fewer pieces is faster to build.
const addressFields = new Map<string, { server: string; text: string }>();
let lastProcedure: Partial<RecordedCall> & { name?: string | undefined } = {};
let lastProcedureText = "";
let cachedSecond = -1;
let cachedTimePrefix = "";

function formatTime(timeUs: number): string {
  const second = Math.floor(timeUs / 1e6);
  if (second !== cachedSecond) {
    cachedSecond = second;
    cachedTimePrefix = new Date(second * 1000).toISOString().slice(0, -4);
  }
  return `${cachedTimePrefix}${String(Math.floor(timeUs - second * 1e6)).padStart(6, "0")}Z`;
}

/** `JSON.stringify` does not escape C1 controls or direction overrides, and a line may go to a terminal. */
function escapeJson(text: string): string {
  // This test is several times faster than a regular expression.
  const isPrintableAscii = Buffer.byteLength(text) === text.length && !text.includes("\x7f");
  return isPrintableAscii ? text : escapeControlCharacters(text);
}

function formatAddresses({ client, server }: RecordedCall): string {
  let cached = addressFields.get(client);
  if (cached?.server !== server) {
    if (addressFields.size >= MAX_CACHED_CLIENTS) addressFields.clear();
    cached = { server, text: escapeJson(JSON.stringify({ client, server }).slice(1, -1)) };
    addressFields.set(client, cached);
  }
  return cached.text;
}

function formatProcedure({ program, version, procedure }: RecordedCall, name: string | undefined): string {
  const last = lastProcedure;
  if (
    last.procedure !== procedure ||
    last.program !== program ||
    last.version !== version ||
    last.name !== name
  ) {
    lastProcedure = { program, version, procedure, name };
    lastProcedureText = JSON.stringify(lastProcedure).slice(1, -1);
  }
  return lastProcedureText;
}

function formatBody(field: "args" | "result", bytes: Uint8Array, codec: BodyCodec | undefined): string {
  let jsonField = "";
  if (codec) {
    try {
      const { text, isLossless } = codec.formatJson(bytes);
      const escapedText = escapeJson(text);
      const availableBytes = MAX_BODY_TEXT_BYTES - (isLossless ? 0 : 2 * bytes.length);
      if (3 * escapedText.length <= availableBytes || Buffer.byteLength(escapedText) <= availableBytes) {
        if (field === "args" || codec.valueCount > 0) jsonField = `,"${field}":${escapedText}`;
        if (isLossless) return jsonField;
      }
    } catch {
      // The body does not match the IDL, or is too large to decode. The hex field preserves it.
    }
  }
  return `${jsonField},"${field}Hex":"${bytes.toHex()}"`;
}

/** Returns the line for `call`, without a line terminator. */
export function formatRecordedCall(call: RecordedCall, table: ProcedureTable): string {
  const { timeUs, program, version, procedure, auth, result, durationMs } = call;
  const info = table.find(program, version, procedure);
  // A corrupt capture can have a timestamp that is not a valid date.
  let line = timeUs > 0 && timeUs <= Number.MAX_SAFE_INTEGER ? `{"time":"${formatTime(timeUs)}",` : "{";
  line += `${formatAddresses(call)},"xid":${call.xid >>> 0},${formatProcedure(call, info?.name)}`;
  if (auth) line += `,"auth":${escapeJson(JSON.stringify(auth))}`;
  line += `${formatBody("args", call.args, info?.argsCodec)},"status":"${call.status}"`;
  if (call.low !== undefined) line += `,"low":${call.low}`;
  if (call.high !== undefined) line += `,"high":${call.high}`;
  if (call.authStatus !== undefined) line += `,"authStatus":${call.authStatus}`;
  if (result) line += formatBody("result", result, info?.resultCodec);
  if (durationMs !== undefined && Number.isFinite(durationMs))
    line += `,"durationMs":${Math.round(durationMs * 1000) / 1000}`;
  return `${line}}`;
}

/** Streams the calls in the file `path`, or in standard input for `-`. Throws at the first invalid line. */
export async function* readRecording(
  path: string,
  table: ProcedureTable,
): AsyncGenerator<{ call: RecordedCall; lineNumber: number }> {
  for await (const { text, lineNumber } of readLines(path)) {
    let call: RecordedCall;
    try {
      call = parseRecordedCall(text, table);
    } catch (cause) {
      const reason = escapeControlCharacters(getErrorMessage(cause)).replace(
        /\(at line 1, (column \d+\))$/,
        "(at $1",
      );
      throw new Error(`${formatLineLocation(path, lineNumber)}: ${reason}`, { cause });
    }
    yield { call, lineNumber };
  }
}
