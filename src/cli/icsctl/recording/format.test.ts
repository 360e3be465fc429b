import { expect, test } from "vitest";
import { createTempFile } from "../../testing/icsctl.ts";
import { formatRecordedCall, readRecording } from "./format.ts";
import { parseRecordedCall } from "./parse-line.ts";
import { loadProcedureTable } from "./procedure-table.ts";
import { readLines } from "./read-lines.ts";
import { loadSampleTable, SAMPLE_LINES, SAMPLE_PATH } from "./testing/sample.ts";

const table = await loadSampleTable();
const emptyTable = await loadProcedureTable(undefined);
const readCalls = (path: string) => Array.fromAsync(readRecording(path, table), ({ call }) => call);
const readText = (text: string | Uint8Array) => readCalls(createTempFile("calls.jsonl", text));
const ADD = '"name":"ADD","args":[2,3],"result":5';

test("the version 1 sample stays readable, and is written back unchanged", async () => {
  const calls = await readCalls(SAMPLE_PATH);
  expect(calls.map(({ args, status, result }) => [args.toHex(), status, result?.toHex()])).toEqual([
    ["0000000200000003", "SUCCESS", "00000005"],
    ["7ff8000000000001", "SUCCESS", "7ff8000000000000"],
    ["00000002c3a90000002000000000000100000001", "SUCCESS", "00000000"],
    ["", "SUCCESS", ""],
    ["0000000161000000", "NO_REPLY", undefined],
    ["00000002", "GARBAGE_ARGS", undefined],
    ["", "PROG_MISMATCH", undefined],
    ["", "AUTH_ERROR", undefined],
    ["", "SUCCESS", ""],
  ]);
  expect(calls[0].timeUs).toBe(Date.UTC(2027, 0, 7, 10) * 1000 + 123);
  expect(calls.map((call) => formatRecordedCall(call, table))).toEqual(SAMPLE_LINES);
});

test.each([
  ["trailing bytes", 1, "000000020000000300000000", [2, 3]],
  ["non-zero padding", 5, "0000000161ff0000", ["a"]],
  ["a bool of 2", 3, "00000000000000000000000000000002", [{ name: "", size: "0", hidden: true }]],
  ["a NaN payload", 2, "fff8000000000000", ["NaN"]],
  ["a truncated body", 1, "000000", undefined],
  ["an unknown procedure", 99, "00000001", undefined],
])("argsHex preserves %s", (_name, procedure, argsHex, args) => {
  const call = { ...parseRecordedCall(SAMPLE_LINES[4], table), procedure, args: Uint8Array.fromHex(argsHex) };
  const line = formatRecordedCall(call, table);
  expect([JSON.parse(line).args, JSON.parse(line).argsHex]).toEqual([args, argsHex]);
  expect(parseRecordedCall(line, table)).toEqual(call);
});

test("a peer's text is escaped for a terminal", () => {
  const text = JSON.stringify('\x1b\x9b\u202e"\n');
  const call = parseRecordedCall(
    `{"name":"LOG","args":[${text}],"client":${text},"auth":{"machinename":${text}}}`,
    table,
  );
  expect(formatRecordedCall(call, table)).toMatch(/^[ -~]+$/);
  expect(parseRecordedCall(formatRecordedCall(call, table), table)).toEqual(call);
});

test("CRLF, a BOM, blank lines and a missing final line feed read like a clean file", async () => {
  expect(await readText(`\ufeff${SAMPLE_LINES.join("\r\n \r\n\n")}`)).toEqual(await readCalls(SAMPLE_PATH));
});

test("a line may span read chunks", async () => {
  const [call] = await readText(`{"name":"LOG","args":["a${"é".repeat(100_000)}"]}\n`);
  expect(call.args.length).toBe(200_008);
});

test("optional fields have defaults, and a name replaces the numbers", async () => {
  const calls = await readText(`{${ADD}}\n{"name":"CALC.CALC_V1.RESET"}\n{"name":"LOG","args":[""]}`);
  expect(calls).toMatchObject([
    { program: 0x2000_0001, version: 1, procedure: 1, status: "SUCCESS", timeUs: 0, client: "", xid: 0 },
    { procedure: 4, status: "SUCCESS", args: new Uint8Array(), result: new Uint8Array() },
    { procedure: 5, status: "NO_REPLY" },
  ]);
});

test.each([
  [
    `{${ADD},"argsHex":"000000020000000400"}`,
    "args and argsHex disagree: remove the field that you did not edit",
  ],
  [`{${ADD},"argsHex":"00"}`, "args and argsHex disagree (argsHex cannot be decoded"],
  [`{${ADD},"resultHex":"00000006"}`, "result and resultHex disagree"],
  [`{${ADD},"argsHex":"0g"}`, "argsHex: expected a string of hex digits"],
  [`{${ADD},"procedure":2}`, "name and procedure disagree: ADD has procedure 1, not 2"],
  [`{${ADD},"status":"TIMEOUT"}`, "a call with status TIMEOUT cannot have a result"],
  [`{${ADD},"status":"OK"}`, "status: expected one of SUCCESS, NO_REPLY"],
  [`{${ADD},"xid":-1}`, "xid: expected an integer from 0 to 4294967295, got -1"],
  [`{${ADD},"time":"today"}`, "time: expected a time such as"],
  [`{${ADD},"auth":{"uid":"root"}}`, "auth: "],
  [`{${ADD},"stauts":"SUCCESS"}`, `unknown field "stauts": did you mean 'status'?`],
  [`{${ADD},"result":6}`, 'duplicate field "result" (at column 39)'],
  [`{${ADD}`, "not JSON: expected ',' or '}', got the end of the text (at column 38)"],
  ['{"name":"ADD","args":[2]}', "CALC_V1.ADD takes 2 argument(s), but args has 1"],
  ['{"name":"NEGATE","args":2}', "expected args to be an array"],
  ['{"name":"ADD","args":[2,"3"]}', 'args[1]: expected an integer, got "3"'],
  ['{"name":"FIND","args":[{"name":1}]}', "args[0].name: expected a string, got 1"],
  ['{"name":"ADD","args":[2,3]}', "missing field: CALC_V1.ADD requires result or resultHex"],
  ['{"name":"RESET","result":1}', "expected no result, since CALC_V1.RESET returns void"],
  ['{"name":"ADDD"}', "unknown procedure 'ADDD': did you mean 'ADD'?"],
  ['{"program":1}', "expected name, or all of program, version and procedure"],
  ["[]", "expected a JSON object, got an array"],
  [Buffer.from([0xff]), "the line is not valid UTF-8"],
])("the line %s is rejected with its number and cause", async (line, message) => {
  const content = Buffer.concat([Buffer.from(`{${ADD}}\n\n`), Buffer.from(line)]);
  await expect(readText(content)).rejects.toThrow(`calls.jsonl:3: ${message}`);
});

test("without an IDL, hex is readable and JSON is not", () => {
  const call = parseRecordedCall(SAMPLE_LINES[0], table);
  expect(parseRecordedCall(formatRecordedCall(call, emptyTable), emptyTable)).toEqual(call);
  expect(() => parseRecordedCall(SAMPLE_LINES[0], emptyTable)).toThrow("cannot encode args: pass --idl");
});

test("a line over the size limit is rejected", async () => {
  const lines = readLines(createTempFile("calls.jsonl", "1234\n12345"), 4);
  await expect(Array.fromAsync(lines)).rejects.toThrow(
    "calls.jsonl:2: the line exceeds the limit of 4 bytes",
  );
});

test.each([
  ["1f8b0800", "decompress it with 'gzip -dc'"],
  ["d4c3b2a102000400", "convert it with 'icsctl pcap'"],
  ["0a0d0d0a1c000000", "convert it with 'icsctl pcap'"],
])("a file that starts with %s is rejected with its conversion command", async (hex, message) => {
  await expect(readText(Buffer.from(hex, "hex"))).rejects.toThrow(message);
});
