import type { Writer } from "../../../xdr/index.ts";

/** Returns `headerBytes` of uninitialised space, followed by a copy of `body` and the arrays that it borrows. */
export function flattenWriter(body: Writer, headerBytes = 0): Uint8Array {
  const output = Buffer.allocUnsafe(headerBytes + body.length);
  let [from, to] = [0, headerBytes];
  for (const { position: at, data } of body.borrowed) {
    output.set(body.bytes.subarray(from, at), to);
    output.set(data, to + at - from);
    to += at - from + data.length;
    from = at;
  }
  output.set(body.bytes.subarray(from, body.pos), to);
  return output;
}
