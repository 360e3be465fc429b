/** The rows of "Where decoding is stricter" in docs/from-rpcgen.md. */
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { loadSchema, parseSchema } from "../idl/index.ts";
import { loadCodecs } from "../idl/testing/load.ts";
import { echoThroughC } from "../src/cli/icsctl/wirecheck/c-echo.ts";
import { buildCProgram } from "../src/cli/icsctl/wirecheck/c-program.ts";
import { runTool } from "../src/cli/icsctl/wirecheck/toolchain.ts";
import { describeWith, RPCGEN } from "./testing/peers.ts";

const SOURCE = `enum kind { A = 1 }; union choice switch (kind k) { case A: void; default: void; };
  typedef u_short narrow; typedef string text<>; typedef long wide; typedef bool flag; typedef opaque data<>;`;

function getCodec(type, extraSource = "", defines: string[] = []) {
  const codecs = loadCodecs(parseSchema(SOURCE + extraSource, { defines }));
  return codecs.filter(({ definition }) => definition.name === type)[0].codec;
}

describeWith(RPCGEN, "decoding, compared with libtirpc", () => {
  const directory = mkdtempSync(join(tmpdir(), "ics-strict-"));
  const files = [join(directory, "strict.x")];
  beforeAll(() => writeFileSync(files[0], SOURCE));
  afterAll(() => rmSync(directory, { recursive: true }));

  test("libtirpc accepts or truncates values that our codecs reject or preserve", () => {
    const rejected = [
      { type: "kind", hex: "00000009", cHex: "00000009" },
      { type: "choice", hex: "00000009", cHex: "00000009" },
      { type: "narrow", hex: "00012345", cHex: "00002345" },
      { type: "flag", hex: "00000002", cHex: "00000001" },
      { type: "data", hex: "0000000161ffffff", cHex: "0000000161000000" },
    ];
    const withNul = { type: "text", hex: "0000000361006200", cHex: "0000000161000000" };
    const rows = [...rejected, withNul];
    expect(echoThroughC({ files }, loadSchema(files), rows)).toEqual(rows.map(({ cHex }) => ({ hex: cHex })));
    for (const { type, hex } of rejected) {
      expect(() => getCodec(type).decode(Uint8Array.fromHex(hex))).toThrow(/at offset/);
    }
    expect(getCodec("text").decode(Uint8Array.fromHex(withNul.hex))).toBe("a\0b");
  });

  test("libtirpc does not sign-extend a long, and ignores the bytes after it", () => {
    const main = String.raw`#include <stdio.h>
      #include "unit.h"
      int main(void) {
        XDR stream; wide value;
        xdrmem_create(&stream, "\xff\xff\xff\xff\0\0\0\0", 8, XDR_DECODE);
        if (xdr_wide(&stream, &value)) printf("%ld", value);
      }`;
    using program = buildCProgram({ files }, loadSchema(files), { main });
    expect(runTool(program.path, [], { purpose: "decode a long" })).toBe("4294967295");
    expect(getCodec("wide").decode(Uint8Array.fromHex("ffffffff"))).toBe(-1);
    expect(() => getCodec("wide").encode(4294967295)).toThrow(/expected an integer/);
    expect(() => getCodec("wide").decode(Uint8Array.fromHex("ffffffff00000000"))).toThrow(/trailing bytes/);
  });

  test("open and -D accept the rejected values", () => {
    expect(getCodec("kind", "open kind;").decode(Uint8Array.fromHex("00000009"))).toBe(9);
    expect(getCodec("choice", "open kind;").decode(Uint8Array.fromHex("00000009"))).toEqual({ k: 9 });
    expect(getCodec("narrow", "", ["u_short=u_int"]).decode(Uint8Array.fromHex("00012345"))).toBe(0x12345);
  });
});
