// The encode and decode families of ICS, which generated stubs call. Each routine throws an XdrError for an invalid
// value or truncated input; its last parameter, `label`, is the first component of that error's path.
import type { Codec, Reader } from "../../xdr/index.ts";
import type { ClientBuffers, ServerBuffers } from "./common/service.ts";

export type { ClientBuffers, Procedure, ServerBuffers, Service } from "./common/service.ts";

/** Returns `value`, once no opaque in it shares its buffer with the input of `reader`. */
function isolateValue<T>(reader: Reader, value: T): T {
  reader.isolateView();
  return value;
}

/** Encodes an `int`. */
export function icscli_encode_int(handle: ClientBuffers, value: number, label?: string): void {
  handle.args.int(value, label);
}

/** Encodes an `unsigned int`. */
export function icscli_encode_uint(handle: ClientBuffers, value: number, label?: string): void {
  handle.args.uint(value, label);
}

/** Encodes a `hyper`. */
export function icscli_encode_hyper(handle: ClientBuffers, value: bigint, label?: string): void {
  handle.args.hyper(value, label);
}

/** Encodes an `unsigned hyper`. */
export function icscli_encode_uhyper(handle: ClientBuffers, value: bigint, label?: string): void {
  handle.args.uhyper(value, label);
}

/** Encodes a `bool`. */
export function icscli_encode_bool(handle: ClientBuffers, value: boolean, label?: string): void {
  handle.args.bool(value, label);
}

/** Encodes a `float`. */
export function icscli_encode_float(handle: ClientBuffers, value: number, label?: string): void {
  handle.args.float(value, label);
}

/** Encodes a `double`. */
export function icscli_encode_double(handle: ClientBuffers, value: number, label?: string): void {
  handle.args.double(value, label);
}

/** Encodes a `quadruple`. */
export function icscli_encode_quadruple(handle: ClientBuffers, value: Uint8Array, label?: string): void {
  handle.args.quadruple(value, label);
}

/** Encodes a `string<bound>`, by default unbounded. */
export function icscli_encode_string(
  handle: ClientBuffers,
  value: string,
  bound?: number,
  label?: string,
): void {
  handle.args.string(value, bound, label);
}

/** Encodes an `opaque<bound>`, by default unbounded. */
export function icscli_encode_opaque(
  handle: ClientBuffers,
  value: Uint8Array,
  bound?: number,
  label?: string,
): void {
  handle.args.opaque(value, bound, label);
}

/** Encodes a value of any type with `codec`. `label` defaults to the name of the codec. */
export function icscli_encode_xdr<T>(
  handle: ClientBuffers,
  codec: Codec<T>,
  value: NoInfer<T>,
  label?: string,
): void {
  handle.args.value(codec, value, label ?? codec.name);
}

/** Encodes a copy of `data`, padded to a multiple of four bytes, with no length prefix. */
export function icscli_encode_inline(handle: ClientBuffers, data: Uint8Array, label?: string): void {
  handle.args.raw(data, label);
}

/** Encodes an `opaque<>` by reference: `data` must not change until `icscli_send` returns. */
export function icscli_encode_ool_data(handle: ClientBuffers, data: Uint8Array, label?: string): void {
  handle.args.writeBorrowedOpaque(data, label);
}

/** Decodes an `int`. */
export function icssvr_decode_int(handle: ServerBuffers, label?: string): number {
  return handle.args.int(label);
}

/** Decodes an `unsigned int`. */
export function icssvr_decode_uint(handle: ServerBuffers, label?: string): number {
  return handle.args.uint(label);
}

/** Decodes a `hyper`. */
export function icssvr_decode_hyper(handle: ServerBuffers, label?: string): bigint {
  return handle.args.hyper(label);
}

/** Decodes an `unsigned hyper`. */
export function icssvr_decode_uhyper(handle: ServerBuffers, label?: string): bigint {
  return handle.args.uhyper(label);
}

/** Decodes a `bool`. */
export function icssvr_decode_bool(handle: ServerBuffers, label?: string): boolean {
  return handle.args.bool(label);
}

/** Decodes a `float`. */
export function icssvr_decode_float(handle: ServerBuffers, label?: string): number {
  return handle.args.float(label);
}

/** Decodes a `double`. */
export function icssvr_decode_double(handle: ServerBuffers, label?: string): number {
  return handle.args.double(label);
}

/** Decodes a `quadruple`. */
export function icssvr_decode_quadruple(handle: ServerBuffers, label?: string): Uint8Array {
  return handle.args.quadruple(label);
}

/** Decodes a `string<bound>`, by default unbounded. */
export function icssvr_decode_string(handle: ServerBuffers, bound?: number, label?: string): string {
  return handle.args.string(bound, label);
}

/** Decodes an `opaque<bound>`, by default unbounded. */
export function icssvr_decode_opaque(handle: ServerBuffers, bound?: number, label?: string): Uint8Array {
  return isolateValue(handle.args, handle.args.opaque(bound, label));
}

/** Decodes a value of any type with `codec`. `label` defaults to the name of the codec. */
export function icssvr_decode_xdr<T>(handle: ServerBuffers, codec: Codec<T>, label?: string): T {
  return isolateValue(handle.args, handle.args.value(codec, label ?? codec.name));
}

/** Returns a copy of the next `length` bytes, and skips their padding. */
export function icssvr_decode_inline(handle: ServerBuffers, length: number, label?: string): Uint8Array {
  return handle.args.raw(length, label);
}

/** Decodes an `opaque<>`, without copying if it is large and fills most of its record. */
export function icssvr_decode_ool_data(handle: ServerBuffers, label?: string): Uint8Array {
  return isolateValue(handle.args, handle.args.opaque(undefined, label));
}

/** Encodes an `int`. */
export function icssvr_encode_int(handle: ServerBuffers, value: number, label?: string): void {
  handle.result.int(value, label);
}

/** Encodes an `unsigned int`. */
export function icssvr_encode_uint(handle: ServerBuffers, value: number, label?: string): void {
  handle.result.uint(value, label);
}

/** Encodes a `hyper`. */
export function icssvr_encode_hyper(handle: ServerBuffers, value: bigint, label?: string): void {
  handle.result.hyper(value, label);
}

/** Encodes an `unsigned hyper`. */
export function icssvr_encode_uhyper(handle: ServerBuffers, value: bigint, label?: string): void {
  handle.result.uhyper(value, label);
}

/** Encodes a `bool`. */
export function icssvr_encode_bool(handle: ServerBuffers, value: boolean, label?: string): void {
  handle.result.bool(value, label);
}

/** Encodes a `float`. */
export function icssvr_encode_float(handle: ServerBuffers, value: number, label?: string): void {
  handle.result.float(value, label);
}

/** Encodes a `double`. */
export function icssvr_encode_double(handle: ServerBuffers, value: number, label?: string): void {
  handle.result.double(value, label);
}

/** Encodes a `quadruple`. */
export function icssvr_encode_quadruple(handle: ServerBuffers, value: Uint8Array, label?: string): void {
  handle.result.quadruple(value, label);
}

/** Encodes a `string<bound>`, by default unbounded. */
export function icssvr_encode_string(
  handle: ServerBuffers,
  value: string,
  bound?: number,
  label?: string,
): void {
  handle.result.string(value, bound, label);
}

/** Encodes an `opaque<bound>`, by default unbounded. */
export function icssvr_encode_opaque(
  handle: ServerBuffers,
  value: Uint8Array,
  bound?: number,
  label?: string,
): void {
  handle.result.opaque(value, bound, label);
}

/** Encodes a value of any type with `codec`. `label` defaults to the name of the codec. */
export function icssvr_encode_xdr<T>(
  handle: ServerBuffers,
  codec: Codec<T>,
  value: NoInfer<T>,
  label?: string,
): void {
  handle.result.value(codec, value, label ?? codec.name);
}

/** Encodes a copy of `data`, padded to a multiple of four bytes, with no length prefix. */
export function icssvr_encode_inline(handle: ServerBuffers, data: Uint8Array, label?: string): void {
  handle.result.raw(data, label);
}

/** Encodes an `opaque<>` by reference: `data` must not change until `icssvr_reply` returns. */
export function icssvr_encode_ool_data(handle: ServerBuffers, data: Uint8Array, label?: string): void {
  handle.result.writeBorrowedOpaque(data, label);
}

/** Decodes an `int`. */
export function icscli_decode_int(handle: ClientBuffers, label?: string): number {
  return handle.result.int(label);
}

/** Decodes an `unsigned int`. */
export function icscli_decode_uint(handle: ClientBuffers, label?: string): number {
  return handle.result.uint(label);
}

/** Decodes a `hyper`. */
export function icscli_decode_hyper(handle: ClientBuffers, label?: string): bigint {
  return handle.result.hyper(label);
}

/** Decodes an `unsigned hyper`. */
export function icscli_decode_uhyper(handle: ClientBuffers, label?: string): bigint {
  return handle.result.uhyper(label);
}

/** Decodes a `bool`. */
export function icscli_decode_bool(handle: ClientBuffers, label?: string): boolean {
  return handle.result.bool(label);
}

/** Decodes a `float`. */
export function icscli_decode_float(handle: ClientBuffers, label?: string): number {
  return handle.result.float(label);
}

/** Decodes a `double`. */
export function icscli_decode_double(handle: ClientBuffers, label?: string): number {
  return handle.result.double(label);
}

/** Decodes a `quadruple`. */
export function icscli_decode_quadruple(handle: ClientBuffers, label?: string): Uint8Array {
  return handle.result.quadruple(label);
}

/** Decodes a `string<bound>`, by default unbounded. */
export function icscli_decode_string(handle: ClientBuffers, bound?: number, label?: string): string {
  return handle.result.string(bound, label);
}

/** Decodes an `opaque<bound>`, by default unbounded. */
export function icscli_decode_opaque(handle: ClientBuffers, bound?: number, label?: string): Uint8Array {
  return isolateValue(handle.result, handle.result.opaque(bound, label));
}

/** Decodes a value of any type with `codec`. `label` defaults to the name of the codec. */
export function icscli_decode_xdr<T>(handle: ClientBuffers, codec: Codec<T>, label?: string): T {
  return isolateValue(handle.result, handle.result.value(codec, label ?? codec.name));
}

/** Returns a copy of the next `length` bytes, and skips their padding. */
export function icscli_decode_inline(handle: ClientBuffers, length: number, label?: string): Uint8Array {
  return handle.result.raw(length, label);
}

/** Decodes an `opaque<>`: into the next buffer given to `icscli_encoderesp_ool_data`, if there is one. */
export function icscli_decode_ool_data(handle: ClientBuffers, label?: string): Uint8Array {
  const target = handle.outputBuffers.shift();
  return target
    ? handle.result.readOpaqueInto(target, label)
    : icscli_decode_opaque(handle, undefined, label);
}

/** Supplies the output `buffer` for a later `icscli_decode_ool_data`. Buffers are used in the order supplied. */
export function icscli_encoderesp_ool_data(handle: ClientBuffers, buffer: Uint8Array): void {
  handle.outputBuffers.push(buffer);
}
