import { expect, test } from "vitest";
import { createTempFile, runIcsctl } from "../../testing/icsctl.ts";

test.each([
  ["00\n0g", "hex", "invalid hex digit 'g' (at line 2, column 2)"],
  ["00000000: 0000 0003  ....", "hex", "a column of offsets"],
  ["0000   00 00 00 03", "hex", "a column of offsets"],
  ["\r\n00000000 00000003 1bc29b00\r\n00000008 00000001", "hex", "a column of offsets"],
  ["0x1 0x2", "hex", "hex group has an odd number of digits (1)"],
  ["AA==\nAA==", "base64", "unexpected character '=' in base64 input (at line 1, column 4)"],
  ["00000003 1bc29b00", "raw", "try --format hex"],
])("input %j in format %s is rejected", async (input, format, message) => {
  const idl = createTempFile("a.x", "typedef string name<>;");
  expect(await runIcsctl(["decode", "--idl", idl, "name", "-f", format], { input })).toEqual({
    status: 1,
    stdout: "",
    stderr: expect.stringContaining(message),
  });
});
