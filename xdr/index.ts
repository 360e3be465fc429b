export { type Codec, defineCodec } from "./codec.ts";
export { getEnumName } from "./enum-name.ts";
export { type Step, within, XdrError } from "./error.ts";
export { defineJson, type JsonCodec } from "./json/codec.ts";
export type { Json } from "./json/converter.ts";
export { plain } from "./plain.ts";
export { Reader } from "./reader.ts";
export { Writer } from "./writer.ts";
