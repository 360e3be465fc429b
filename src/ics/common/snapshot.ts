/**
 * Copies of arguments and results for interceptors. Interceptors are asynchronous, so the owner of a value
 * may mutate or transfer it before it is encoded.
 */
import { Reader, Writer } from "../../../xdr/index.ts";
import type { Procedure } from "./service.ts";

/** Returns the XDR encoding of `args`. Throws an `XdrError` if they cannot be encoded. */
export function snapshotArguments(procedure: Procedure, args: unknown[]): Uint8Array {
  const writer = new Writer();
  procedure.encodeArgs({ args: writer, result: new Reader(), outputBuffers: [] }, args);
  return writer.bytes.subarray(0, writer.pos);
}

/** Decodes a result of `snapshotArguments` without modifying it. */
export function restoreArguments(procedure: Procedure, snapshot: Uint8Array): unknown[] {
  return procedure.decodeArgs({ args: openReader(snapshot, false), result: new Writer() });
}

/** Returns a deep copy of `result`. Throws an `XdrError` if it cannot be encoded. */
export function copyResult(procedure: Procedure, result: unknown): unknown {
  const writer = new Writer();
  procedure.encodeResult({ args: new Reader(), result: writer }, result);
  const reader = openReader(writer.bytes.subarray(0, writer.pos), true);
  return procedure.decodeResult({ args: writer, result: reader, outputBuffers: [] });
}

function openReader(bytes: Uint8Array, isExclusive: boolean): Reader {
  const reader = new Reader({ tolerant: true });
  reader.open(bytes, new DataView(bytes.buffer), 0, bytes.length, isExclusive);
  return reader;
}
