import { expect, test } from "vitest";
import { catchXdrError, compileModule, fromHex, toHex } from "../../idl/emit/testing/compile.ts";
import { Reader, Writer } from "../../xdr/index.ts";
import * as routines from "./stubs.ts";

const stubs = { ...routines };

function createHandles() {
  const client = { args: new Writer(), result: new Reader(), outputBuffers: [] };
  const server = { args: new Reader(), result: new Writer() };
  const transferBytes = (from: Writer, to: Reader) => {
    to.open(from.bytes, from.view, 0, from.pos, false);
    return toHex(from.bytes.subarray(0, from.pos));
  };
  return {
    client,
    server,
    send: () => transferBytes(client.args, server.args),
    reply: () => transferBytes(server.result, client.result),
  };
}

test.each([
  ["int", -1, "ffffffff"],
  ["uint", 2 ** 31, "80000000"],
  ["hyper", -1n, "ffffffff ffffffff"],
  ["uhyper", 2n ** 63n, "80000000 00000000"],
  ["bool", true, "00000001"],
  ["float", 1.5, "3fc00000"],
  ["double", 1.5, "3ff80000 00000000"],
  ["quadruple", new Uint8Array(16), "00000000 00000000 00000000 00000000"],
  ["string", "a", "00000001 61000000"],
  ["opaque", fromHex("07"), "00000001 07000000"],
  ["ool_data", fromHex("07"), "00000001 07000000"],
  ["inline", fromHex("07"), "07000000"],
])("all four routine families use the same encoding of %s", (member, value, encoding) => {
  const { client, server, send, reply } = createHandles();
  const length = member === "inline" ? 1 : undefined;
  stubs[`icscli_encode_${member}`](client, value);
  stubs[`icssvr_encode_${member}`](server, value);
  expect([send(), reply()]).toEqual([encoding, encoding]);
  expect(stubs[`icssvr_decode_${member}`](server, length)).toEqual(value);
  expect(stubs[`icscli_decode_${member}`](client, length)).toEqual(value);
});

test("an out-of-line result is decoded into the supplied buffer, if it fits", () => {
  const { client, server, reply } = createHandles();
  const outputBuffer = new Uint8Array(3);
  stubs.icscli_encoderesp_ool_data(client, outputBuffer);
  stubs.icscli_encoderesp_ool_data(client, new Uint8Array(1));
  stubs.icssvr_encode_ool_data(server, fromHex("0102"));
  stubs.icssvr_encode_ool_data(server, fromHex("0304"));
  reply();
  expect(stubs.icscli_decode_ool_data(client)).toEqual(fromHex("0102"));
  expect(outputBuffer).toEqual(fromHex("010200"));
  expect(catchXdrError(() => stubs.icscli_decode_ool_data(client)).reason).toBe(
    "length 2 exceeds the target buffer size of 1 bytes",
  );
});

const { xdr_blob } = await compileModule("typedef opaque blob<>;");

test.each([
  ["icssvr_decode_opaque", undefined],
  ["icssvr_decode_ool_data", undefined],
  ["icssvr_decode_xdr", xdr_blob],
  ["icscli_decode_opaque", undefined],
  ["icscli_decode_ool_data", undefined],
  ["icscli_decode_xdr", xdr_blob],
])("the view that %s returns is isolated, and decoding continues after its transfer", (name, codec) => {
  const writer = new Writer();
  writer.opaque(new Uint8Array(20_000).fill(1));
  writer.int(7);
  const record = writer.bytes.slice(0, writer.pos);
  const reader = new Reader();
  reader.open(record, new DataView(record.buffer), 0, record.length, true);
  const opaque = stubs[name]({ args: reader, result: reader, outputBuffers: [] }, codec);
  expect(opaque.buffer === record.buffer).toBe(true);
  const transferred = new Uint8Array(opaque.buffer.transfer());
  expect(Buffer.compare(transferred, new Uint8Array(20_008).fill(1, 4, 20_004))).toBe(0);
  expect(reader.int()).toBe(7);
});

test("generated stubs encode several arguments and a result, and errors name the invalid one", async () => {
  const { V } = await compileModule(
    "struct pt { int x; }; program P { version V { short F(pt at, string name<2>) = 3; } = 2; } = 9;",
    "service P { channel 8; idempotent F; }",
  );
  const { F } = V.procedures;
  const { client, server, send, reply } = createHandles();
  expect(V).toMatchObject({ name: "V", program: 9, version: 2, channel: 8 });
  expect(F).toMatchObject({ number: 3, arity: 2, idempotent: true });
  F.encodeArgs(client, [{ x: 1 }, "a", { timeoutMs: 5 }]);
  F.encodeResult(server, -2);
  expect([send(), reply()]).toEqual(["00000001 00000001 61000000", "fffffffe"]);
  expect([F.decodeArgs(server), F.decodeResult(client)]).toEqual([[{ x: 1 }, "a"], -2]);
  expect(catchXdrError(() => F.encodeArgs(client, [{}, "a"])).path).toBe("F.at.x");
  expect(catchXdrError(() => F.encodeResult(server, 2 ** 15)).path).toBe("F.result");
});
