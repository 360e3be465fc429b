import { describeValue } from "../../../xdr/error.ts";
import { MAX_METADATA_ENTRIES, xdr_metadata_entries } from "./metadata.gen.ts";

/** The string keys and values that accompany a call over ICS. Keys are case-sensitive. */
export type Metadata = Readonly<Record<string, string>>;

/** The maximum encoded size. It is fixed by the wire format, so a gateway can relay all that it accepts. */
export const MAX_METADATA_BYTES = 16_384;

function getEncodedBytes(text: string): number {
  return 4 + ((Buffer.byteLength(text) + 3) & ~3);
}

/** Describes the limit that `metadata` exceeds, if any. */
function describeMetadataExcess(metadata: Metadata): string | undefined {
  const keys = Object.keys(metadata);
  if (keys.length > MAX_METADATA_ENTRIES)
    return `metadata has ${keys.length} entries, which exceeds the maximum of ${MAX_METADATA_ENTRIES}`;
  const byteCount = keys.reduce((sum, key) => sum + getEncodedBytes(key) + getEncodedBytes(metadata[key]), 4);
  return byteCount > MAX_METADATA_BYTES
    ? `metadata is ${byteCount} bytes when encoded, which exceeds the maximum of ${MAX_METADATA_BYTES}`
    : undefined;
}

/** Throws a `TypeError` unless `metadata` is an object of strings, and a `RangeError` if it is too large. */
export function checkMetadata(metadata: Metadata): void {
  if (typeof metadata !== "object" || metadata === null)
    throw new TypeError(`metadata must be a plain object of strings, not ${describeValue(metadata)}`);
  // A `Map`, `Headers` or `Promise` has no own entries, so it would be sent as empty.
  if (Symbol.iterator in metadata || Object.prototype.toString.call(metadata) !== "[object Object]")
    throw new TypeError(
      `metadata must be a plain object of strings, not an instance of ${metadata.constructor?.name}`,
    );
  for (const [key, value] of Object.entries(metadata)) {
    if (typeof value !== "string")
      throw new TypeError(`metadata[${JSON.stringify(key)}] must be a string, not ${describeValue(value)}`);
    if (!key.isWellFormed() || !value.isWellFormed())
      throw new TypeError(`metadata[${JSON.stringify(key)}] has a lone surrogate, which UTF-8 cannot encode`);
  }
  const excess = describeMetadataExcess(metadata);
  if (excess) throw new RangeError(excess);
}

/** Encodes metadata that has passed `checkMetadata`. Returns undefined if it has no entry. */
export function encodeMetadata(metadata: Metadata): Uint8Array | undefined {
  const entries = Object.entries(metadata).map(([key, value]) => ({ key, value }));
  return entries.length > 0 ? xdr_metadata_entries.encode(entries) : undefined;
}

/** Returns a frozen object with no prototype, since a peer chooses the keys. Throws an `XdrError` if malformed. */
export function decodeMetadata(bytes: Uint8Array): Metadata {
  const metadata: Record<string, string> = Object.create(null);
  for (const { key, value } of xdr_metadata_entries.decode(bytes)) metadata[key] = value;
  return Object.freeze(metadata);
}

/** Returns `bytes` with each of `entries` that fits the limits added, in order. */
export function extendMetadata(bytes: Uint8Array | undefined, entries: Metadata): Uint8Array | undefined {
  let metadata = bytes ? decodeMetadata(bytes) : {};
  for (const [key, value] of Object.entries(entries)) {
    const extended = { ...metadata, [key]: value };
    if (!describeMetadataExcess(extended)) metadata = extended;
  }
  return encodeMetadata(metadata);
}

/** Returns a copy of the received `bytes`. Throws an `XdrError` if they are malformed. */
export function copyValidMetadata(bytes: Uint8Array): Uint8Array {
  // A queued call retains only the encoding, whose size is what the node's limits count.
  xdr_metadata_entries.decode(bytes);
  return new Uint8Array(bytes);
}
