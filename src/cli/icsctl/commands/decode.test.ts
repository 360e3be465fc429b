import { dirname } from "node:path";
import { expect, test } from "vitest";
import { createTempFile, runIcsctl } from "../../testing/icsctl.ts";

const SOURCE = `enum kind { REG = 1 }; struct node { int n; node *next; };
union size switch (bool known) { case TRUE: hyper bytes; default: void; };
struct entry { string name<>; node *list; size sizes<>; int *owner; kind type; };`;
const HEX = "00000003 1bc29b00 00000001 00000007 00000000 00000001 00000001 00000000 00000009 00000000";

function runDecode(input, ...flags) {
  return runIcsctl(["decode", "--idl", dirname(createTempFile("fs.x", SOURCE)), "entry", ...flags], {
    input,
  });
}

test("each format decodes to the same JSON, with control characters escaped", async () => {
  const bytes = Buffer.from(`${HEX}00000001`.replaceAll(" ", ""), "hex");
  const [raw, ...others] = await Promise.all([
    runDecode(bytes),
    runDecode(`\ufeff${HEX.toUpperCase()}\r\n\r\n 0x00, 0X00 00:01\r\n`, "--format", "hex"),
    runDecode(`${bytes.toString("base64").replace(/.{20}/g, "$&\r\n")}\n`, "--format", "base64"),
  ]);
  expect(raw.stdout).toContain('"name": "\\u001b\\u009b"');
  expect(JSON.parse(raw.stdout)).toMatchObject({ list: [{ n: 7 }], sizes: [{ bytes: "9" }], type: "REG" });
  expect(others).toEqual([raw, raw]);
});

test("--explain shows each field up to the decode error", async () => {
  const { status, stdout, stderr } = await runDecode(`${HEX} 00000004`, "-f", "hex", "--explain");
  expect(stdout.split("\n").map((line) => line.trim().replace(/ {2,}/g, " | "))).toEqual([
    "offset | bytes | field",
    '0 | 00000003 1bc29b00 | entry.name = "\\u001b\\u009b"',
    "8 | 00000001 | entry.list (one more)",
    "12 | 00000007 | entry.list[0].n = 7",
    "16 | 00000000 | entry.list (end of list)",
    "20 | 00000001 | entry.sizes (length 1)",
    "24 | 00000001 | entry.sizes[0].known = true",
    '28 | 00000000 00000009 | entry.sizes[0].bytes = "9"',
    "36 | 00000000 | entry.owner = null",
    "40 | 00000004 | !! entry.type: expected a value of enum kind, got 4",
    "",
  ]);
  expect(stderr).toBe("icsctl: entry.type: expected a value of enum kind, got 4 (at offset 40)\n");
  expect(status).toBe(1);
});

test("the error for an unknown type suggests the closest name", async () => {
  const { stderr } = await runIcsctl(["decode", "--idl", createTempFile("fs.x", SOURCE), "entyr"]);
  expect(stderr).toBe("icsctl: unknown type 'entyr': did you mean 'entry'?\n");
});
