import type { Schema } from "../../../../idl/schema.ts";
import { buildCProgram } from "./c-program.ts";
import type { Unit } from "./rpcgen-source.ts";
import { runTool } from "./toolchain.ts";

interface EncodedValue {
  readonly type: string;
  readonly hex: string;
}

/** The bytes that the C program re-encoded, or its error message. */
export type EchoResult = { readonly hex: string } | { readonly error: string };

const ERROR_PREFIX = "!";

const ECHO_MAIN = String.raw`#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include "codecs.h"

static int parse_hex_digit(char digit) { return digit <= '9' ? digit - '0' : digit - 'a' + 10; }

static void echo_value(const struct codec *codec, char *bytes, u_int length, void *value) {
  XDR stream;
  xdrmem_create(&stream, bytes, length, XDR_DECODE);
  if (!codec->xdr(&stream, value)) {
    printf("${ERROR_PREFIX}C could not decode icsgen's bytes: error at offset %u", xdr_getpos(&stream));
    return;
  }
  if (xdr_getpos(&stream) != length) {
    printf("${ERROR_PREFIX}C decoded only %u of icsgen's %u bytes", xdr_getpos(&stream), length);
    return;
  }
  memset(bytes, 0xaa, length);
  xdrmem_create(&stream, bytes, length, XDR_ENCODE);
  if (!codec->xdr(&stream, value)) {
    printf("${ERROR_PREFIX}C could not re-encode the decoded value in %u bytes", length);
    return;
  }
  for (u_int i = 0; i < xdr_getpos(&stream); i++) printf("%02x", (unsigned char)bytes[i]);
}

int main(void) {
  char *line = NULL;
  size_t capacity = 0;
  while (getline(&line, &capacity, stdin) > 0) {
    char *hex = strchr(line, ' ');
    *hex++ = 0;
    const struct codec *codec = find_codec(line);
    u_int length = strlen(hex) / 2;
    char *bytes = malloc(length);
    void *value = calloc(1, codec->size);
    for (u_int i = 0; i < length; i++) bytes[i] = parse_hex_digit(hex[2 * i]) << 4 | parse_hex_digit(hex[2 * i + 1]);
    echo_value(codec, bytes, length, value);
    putchar('\n');
    xdr_free(codec->xdr, value);
    free(value);
    free(bytes);
  }
  return 0;
}
`;

/** Decodes each of `values` with rpcgen's C routines, and re-encodes the resulting C structure. */
export function echoThroughC(unit: Unit, schema: Schema, values: readonly EncodedValue[]): EchoResult[] {
  const program = buildCProgram(unit, schema, { main: ECHO_MAIN });
  try {
    const input = values.map(({ type, hex }) => `${type} ${hex}\n`).join("");
    const lines = runTool(program.path, [], { purpose: "run rpcgen's code", input }).split(
      "\n",
      values.length,
    );
    return lines.map((line) => (line.startsWith(ERROR_PREFIX) ? { error: line.slice(1) } : { hex: line }));
  } finally {
    program[Symbol.dispose]();
  }
}
