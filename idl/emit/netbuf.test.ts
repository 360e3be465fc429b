import { expect, test } from "vitest";
import { catchXdrError, compileModule, fromHex, toHex } from "./testing/compile.ts";

const SOURCE = "typedef netbuf list<>; program P { version V { void F(list) = 1; } = 1; } = 9;";
const declared = await compileModule(SOURCE);
const described = await compileModule(declared.V.description);
const buf = fromHex("010203");

test.each([
  ["source", declared],
  ["description", described],
])("a netbuf compiled from a %s has maxlen as the bound of buf", (_origin, { xdr_list, json_list }) => {
  const encoded = xdr_list.encode([{ maxlen: 3, buf }]);
  expect(toHex(encoded)).toBe("00000001 00000003 00000003 01020300");
  expect(xdr_list.decode(encoded)).toEqual([{ maxlen: 3, buf }]);
  const [json] = json_list.toJson([{ maxlen: 3, buf }]);
  for (const maxlen of [0, 2]) {
    for (const convert of [
      () => xdr_list.encode([{ maxlen, buf }]),
      () => xdr_list.decode(encoded.with(7, maxlen)),
      () => json_list.toJson([{ maxlen, buf }]),
      () => json_list.fromJson([{ ...json, maxlen }]),
    ]) {
      expect(catchXdrError(convert)).toMatchObject({
        path: "list[0].buf",
        reason: `length 3 exceeds the maximum of ${maxlen} bytes`,
      });
    }
  }
});

test("a netbuf that the source defines has no such bound", async () => {
  const { xdr_netbuf } = await compileModule("struct netbuf { unsigned maxlen; opaque buf<>; };");
  expect(xdr_netbuf.decode(xdr_netbuf.encode({ maxlen: 0, buf }))).toEqual({ maxlen: 0, buf });
});
