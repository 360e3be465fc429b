/**
 * Maps built-in type names to libtirpc's routines. Nothing here is derived from the compiler's table of
 * built-in types, since an error in that table must show as a difference.
 */

/** A C type, libtirpc's routine for it, and the names for which libtirpc lacks a typedef or a routine. */
const ALIASES: readonly (readonly [cType: string, routine: string, names: string])[] = [
  ["u_char", "u_char", "uchar uchar_t"],
  ["u_short", "u_short", "ushort ushort_t"],
  ["u_int", "u_int", "uint uint_t uid_t gid_t"],
  ["u_long", "u_long", "ulong ulong_t"],
  ["int32_t", "int32_t", "int32"],
  ["uint32_t", "uint32_t", "uint32 rpcprog_t rpcvers_t rpcproc_t rpcprot_t rpcport_t"],
  ["int64_t", "int64_t", "int64"],
  ["uint64_t", "uint64_t", "uint64"],
  ["quad_t", "longlong_t", "longlong_t"],
  ["u_quad_t", "u_longlong_t", "u_longlong_t"],
  ["u_quad_t", "u_hyper", "u_hyper"],
  ["enum_t", "enum", "enum_t auth_flavor"],
  ["bool_t", "bool", "bool_t"],
  ["struct netbuf", "netbuf", "netbuf"],
  ["struct opaque_auth", "opaque_auth", "opaque_auth"],
  ["struct authunix_parms", "authunix_parms", "authunix_parms"],
];

/** C text that follows `<rpc/rpc.h>`. libtirpc defines `authsys_parms` as a macro for `authunix_parms`. */
export const BUILT_INS_IN_C: string = [
  "#include <stdbool.h>",
  "#define xdr_authsys_parms xdr_authunix_parms",
  ...ALIASES.flatMap(([cType, routine, names]) =>
    names.split(" ").flatMap((name) => [`typedef ${cType} ${name};`, `#define xdr_${name} xdr_${routine}`]),
  ),
].join("\n");

/** Replaces the spellings of built-in types that rpcgen rejects with equivalent ones that it accepts. */
export function normalizeBuiltIns(text: string): string {
  return text
    .replace(/\benum\s+bool\s*\{[^}]*\}\s*;|\btypedef\s+enum\s*\{[^}]*\}\s*bool\s*;/g, "")
    .replace(
      /\b(?:struct|union|enum)\s+(?=(?:(?:un)?signed|char|short|int|long|hyper|float|double|bool|struct|union|enum|u_?int\d*(?:_t)?|int\d+(?:_t)?)\b)/g,
      "",
    )
    .replace(/\blong\s+long\b(?=\s*[\w*,)])/g, "hyper")
    .replace(/\bsigned\s+char\b/g, "int8_t")
    .replace(/\bsigned\s+(?=(?:short|int|long|hyper)\b)/g, "")
    .replace(/\bsigned\b(?=\s*[\w*,)])/g, "int");
}
