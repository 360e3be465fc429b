import { Writer } from "@jsonjoy.com/buffers/lib/Writer.js";
import { XdrDecoder } from "@jsonjoy.com/json-pack/lib/xdr/XdrDecoder.js";
import { XdrEncoder } from "@jsonjoy.com/json-pack/lib/xdr/XdrEncoder.js";
import type { Schema } from "../../idl/schema.ts";
import type { Codec } from "./implementation.ts";

// Hand-written codecs that use json-pack primitives. They skip range and bound checks, and do not copy opaques.

type Stamp = ReturnType<typeof readStamp>;
type Attr = Record<"type" | "mode" | "nlink" | "uid" | "gid", number> &
  Record<"size" | "used" | "fsid" | "fileid", bigint> &
  Record<"atime" | "mtime" | "ctime", Stamp>;
type Entry = { fileid: bigint; name: string; attrs: Attr | null; handle: Uint8Array };
type Event =
  | { what: 0 }
  | { what: 1; to: { x: number; y: number } }
  | { what: 2; title: string }
  | { what: 3; size: bigint }
  | { what: 4; exclusive: boolean };
type Mapping = { prog: number; vers: number; port: number };

const writer = new Writer();
const encoder = new XdrEncoder(writer);
const decoder = new XdrDecoder();

function writeString(text: string): void {
  // `writeStr` does not grow the buffer.
  writer.ensureCapacity(8 + text.length * 4);
  encoder.writeStr(text);
}

function writeStamp(stamp: Stamp): void {
  encoder.writeUnsignedInt(stamp.seconds);
  encoder.writeUnsignedInt(stamp.nanos);
}

function readStamp(): { seconds: number; nanos: number } {
  return { seconds: decoder.readUnsignedInt(), nanos: decoder.readUnsignedInt() };
}

function writeAttr(attr: Attr): void {
  encoder.writeInt(attr.type);
  encoder.writeUnsignedInt(attr.mode);
  encoder.writeUnsignedInt(attr.nlink);
  encoder.writeUnsignedInt(attr.uid);
  encoder.writeUnsignedInt(attr.gid);
  encoder.writeUnsignedHyper(attr.size);
  encoder.writeUnsignedHyper(attr.used);
  encoder.writeUnsignedHyper(attr.fsid);
  encoder.writeUnsignedHyper(attr.fileid);
  writeStamp(attr.atime);
  writeStamp(attr.mtime);
  writeStamp(attr.ctime);
}

function readAttr(): Attr {
  return {
    type: decoder.readEnum(),
    mode: decoder.readUnsignedInt(),
    nlink: decoder.readUnsignedInt(),
    uid: decoder.readUnsignedInt(),
    gid: decoder.readUnsignedInt(),
    size: decoder.readUnsignedHyper(),
    used: decoder.readUnsignedHyper(),
    fsid: decoder.readUnsignedHyper(),
    fileid: decoder.readUnsignedHyper(),
    atime: readStamp(),
    mtime: readStamp(),
    ctime: readStamp(),
  };
}

function writeEntry(entry: Entry): void {
  encoder.writeUnsignedHyper(entry.fileid);
  writeString(entry.name);
  encoder.writeBoolean(entry.attrs !== null);
  if (entry.attrs) writeAttr(entry.attrs);
  encoder.writeVarlenOpaque(entry.handle);
}

function readEntry(): Entry {
  return {
    fileid: decoder.readUnsignedHyper(),
    name: decoder.readString(),
    attrs: decoder.readBoolean() ? readAttr() : null,
    handle: decoder.readVarlenOpaque(),
  };
}

function writeEvent(event: Event): void {
  encoder.writeInt(event.what);
  if (event.what === 1) {
    encoder.writeInt(event.to.x);
    encoder.writeInt(event.to.y);
  } else if (event.what === 2) writeString(event.title);
  else if (event.what === 3) encoder.writeUnsignedHyper(event.size);
  else if (event.what === 4) encoder.writeBoolean(event.exclusive);
}

function readEvent(): Event {
  const what = decoder.readEnum();
  if (what === 0) return { what };
  if (what === 1) return { what, to: { x: decoder.readInt(), y: decoder.readInt() } };
  if (what === 2) return { what, title: decoder.readString() };
  if (what === 3) return { what, size: decoder.readUnsignedHyper() };
  if (what === 4) return { what, exclusive: decoder.readBoolean() };
  throw new Error(`invalid event discriminant ${what}: expected 0 to 4`);
}

function writeMappings(mappings: Mapping[]): void {
  for (const mapping of mappings) {
    encoder.writeBoolean(true);
    encoder.writeUnsignedInt(mapping.prog);
    encoder.writeUnsignedInt(mapping.vers);
    encoder.writeUnsignedInt(mapping.port);
  }
  encoder.writeBoolean(false);
}

function readMappings(): Mapping[] {
  const mappings = [];
  while (decoder.readBoolean()) {
    mappings.push({
      prog: decoder.readUnsignedInt(),
      vers: decoder.readUnsignedInt(),
      port: decoder.readUnsignedInt(),
    });
  }
  return mappings;
}

function wrapCodec<T>(read: () => T, write: (value: T) => void): Codec {
  return {
    encode(value) {
      write(value as T);
      return writer.flush();
    },
    decode(bytes) {
      decoder.reader.reset(bytes);
      return read();
    },
  };
}

const CODECS: Record<string, Codec> = {
  attr: wrapCodec(readAttr, writeAttr),
  mappings: wrapCodec(readMappings, writeMappings),
  listing: wrapCodec(
    () => ({ entries: decoder.readVarlenArray(readEntry), eof: decoder.readBoolean() }),
    ({ entries, eof }) => {
      encoder.writeUnsignedInt(entries.length);
      for (const entry of entries) writeEntry(entry);
      encoder.writeBoolean(eof);
    },
  ),
  samples: wrapCodec(
    () => ({ values: decoder.readVarlenArray(() => decoder.readDouble()) }),
    ({ values }) => {
      encoder.writeUnsignedInt(values.length);
      for (const value of values) encoder.writeDouble(value);
    },
  ),
  words: wrapCodec(
    () => ({ items: decoder.readVarlenArray(() => decoder.readString()) }),
    ({ items }) => {
      encoder.writeUnsignedInt(items.length);
      for (const item of items) writeString(item);
    },
  ),
  events: wrapCodec(
    () => decoder.readVarlenArray(readEvent),
    (events) => {
      encoder.writeUnsignedInt(events.length);
      for (const event of events) writeEvent(event);
    },
  ),
  readings: wrapCodec(
    () => decoder.readVarlenArray(() => decoder.readInt()),
    (readings) => {
      encoder.writeUnsignedInt(readings.length);
      for (const reading of readings) encoder.writeInt(reading);
    },
  ),
  tokens: wrapCodec(
    () =>
      decoder.readVarlenArray(() => ({
        verifier: decoder.readOpaque(8),
        cookie: decoder.readVarlenOpaque(),
      })),
    (tokens) => {
      encoder.writeUnsignedInt(tokens.length);
      for (const { verifier, cookie } of tokens) {
        encoder.writeOpaque(verifier);
        encoder.writeVarlenOpaque(cookie);
      }
    },
  ),
};

export function createCodec(_schema: Schema, type: string): Codec {
  return CODECS[type];
}
