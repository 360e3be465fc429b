import { type Json, Reader, Writer, within, type XdrError } from "../../../../xdr/index.ts";
import { createJsonError } from "../../../../xdr/json/converter.ts";
import type { Codecs } from "../schema/load-module.ts";

/** A peer chooses the bytes, and a few bytes can decode to a large object. */
const MAX_DECODED_BYTES = 256 * 2 ** 20;
const SCRATCH_BYTES = 2048;
const MAX_RETAINED_BYTES = 4 * 2 ** 20;

const reader = new Reader({ tolerant: true });
let writer = new Writer();
// Copying a small body here is faster than allocating a `DataView` of it.
const scratch = new Uint8Array(SCRATCH_BYTES);
const scratchView = new DataView(scratch.buffer);

export function areBytesEqual(left: Uint8Array, right: Uint8Array): boolean {
  return Buffer.compare(left, right) === 0;
}

function isWriterOutput(bytes: Uint8Array): boolean {
  const { length } = bytes;
  if (writer.pos !== length) return false;
  if (length > SCRATCH_BYTES) return areBytesEqual(writer.bytes.subarray(0, length), bytes);
  // `decodeValues` has left a copy of `bytes` in `scratch`, and an encoding consists of whole words.
  const { view } = writer;
  for (let i = 0; i < length; i += 4)
    if (view.getInt32(i, true) !== scratchView.getInt32(i, true)) return false;
  return true;
}

/** Converts a message body, which is a sequence of values, between XDR and JSON. Methods throw `XdrError`. */
export class BodyCodec {
  private readonly codecs: readonly Codecs[];
  private readonly field: "args" | "result";

  constructor(field: "args" | "result", codecs: readonly Codecs[]) {
    this.field = field;
    this.codecs = codecs;
  }

  get valueCount(): number {
    return this.codecs.length;
  }

  /** Accepts what a server accepts: trailing bytes, non-zero padding, and any non-zero bool. */
  toJson(bytes: Uint8Array): Json[] {
    return this.convertValues(this.decodeValues(bytes));
  }

  fromJson(json: readonly unknown[]): Uint8Array {
    this.encodeValues(
      this.codecs.map((codec, index) => {
        try {
          return codec.json.fromJson(json[index]);
        } catch (error) {
          const { path, reason } = error as Partial<XdrError>;
          if (path === undefined || reason === undefined) throw error;
          // The path starts with the type's name, which the field's name replaces.
          const memberPath = path.slice(codec.xdr.name.length);
          throw within(createJsonError(reason), this.getPath(index) + memberPath);
        }
      }),
    );
    return writer.bytes.slice(0, writer.pos);
  }

  /** Returns the JSON text of `bytes`, which is an array for `args`, and whether it encodes to the same bytes. */
  formatJson(bytes: Uint8Array): { text: string; isLossless: boolean } {
    const values = this.decodeValues(bytes);
    this.encodeValues(values);
    const json = this.convertValues(values);
    const text = JSON.stringify(this.field === "args" ? json : (json[0] ?? null));
    // A number may keep a NaN's payload, which its JSON form does not. A search that starts with `"` is slow.
    if (text.includes('NaN"')) this.fromJson(json);
    return { text, isLossless: isWriterOutput(bytes) };
  }

  decodeValues(bytes: Uint8Array): unknown[] {
    const { length } = bytes;
    if (length > SCRATCH_BYTES) {
      reader.open(bytes, new DataView(bytes.buffer, bytes.byteOffset, length), 0, length, false);
    } else {
      scratch.set(bytes);
      reader.open(scratch, scratchView, 0, length, false);
    }
    reader.maxHeapBytes = MAX_DECODED_BYTES;
    const values: unknown[] = [];
    try {
      for (const { xdr } of this.codecs) values.push(reader.value(xdr));
      return values;
    } catch (error) {
      throw within(error, this.getPath(values.length));
    } finally {
      reader.close();
    }
  }

  private encodeValues(values: readonly unknown[]): void {
    if (writer.bytes.length > MAX_RETAINED_BYTES) writer = new Writer();
    writer.reset();
    for (let i = 0; i < values.length; i++) writer.value(this.codecs[i].xdr, values[i]);
  }

  /** Decoded values are valid, so this skips the validation in `JsonCodec.toJson`. */
  private convertValues(values: readonly unknown[]): Json[] {
    return values.map((value, index) => this.codecs[index].json.converter.toJson(value));
  }

  private getPath(index: number): string {
    return this.field === "args" ? `args[${index}]` : "result";
  }
}
