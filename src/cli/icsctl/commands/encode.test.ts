import { expect, test } from "vitest";
import { createTempFile, runIcsctl } from "../../testing/icsctl.ts";

function runEncode(input, ...flags) {
  const idl = createTempFile("a.x", "struct note { string text<4>; };");
  return runIcsctl(["encode", "--idl", idl, "note", createTempFile("note.json", input), ...flags]);
}

test.each([
  ["raw", "\0\0\0\x02hi\0\0"],
  ["hex", "0000000268690000\n"],
  ["base64", "AAAAAmhpAAA=\n"],
])("JSON with a BOM and CRLF is written as %s", async (format, stdout) => {
  const result = await runEncode('\ufeff{\r\n"text": "hi"\r\n}\r\n', "--format", format);
  expect(result).toEqual({ status: 0, stdout, stderr: "" });
});

test.each([
  ['{ "text": "hello" }', "note.text: length 5 exceeds the maximum of 4 bytes"],
  [Buffer.from('{ "text": "é" }', "latin1"), "the input is not valid UTF-8"],
])("invalid input prints one error line and no bytes", async (input, message) => {
  expect(await runEncode(input)).toEqual({ status: 1, stdout: "", stderr: `icsctl: ${message}\n` });
});
