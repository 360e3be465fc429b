import { compileFunction } from "node:vm";
import { transformSync } from "esbuild";
import * as stubs from "../../src/ics/stubs.ts";
import * as xdr from "../../xdr/index.ts";
import { assignSchemaNames, emitModule } from "../emit/index.ts";
import type { Schema } from "../schema.ts";

/**
 * Evaluates the module for `schema`, and returns each type's codecs. Avoids `import`, whose cache never frees
 * a module.
 */
export function loadCodecs(schema: Schema) {
  const { code } = transformSync(emitModule(schema, { language: "js" }), { format: "cjs" });
  const module = { exports: {} };
  const modules = { "ics-rpc/xdr": xdr, "ics-rpc/stubs": stubs };
  compileFunction(`"use strict";${code}`, ["module", "require"])(
    module,
    (name: string) => modules[name] ?? createExternCodecs(schema),
  );
  const names = assignSchemaNames(schema);
  return schema.types.map((definition) => ({
    definition,
    codec: module.exports[names.getCodecName(definition)] as xdr.Codec<unknown>,
    json: module.exports[names.getJsonCodecName(definition)] as xdr.JsonCodec<unknown>,
  }));
}

/** Creates a module that provides an int codec for every `extern` type. */
function createExternCodecs({ types }: Schema) {
  const codec = xdr.defineCodec<number>(
    "extern",
    (writer, value) => writer.int(value),
    (reader) => reader.int(),
  );
  return Object.fromEntries(types.map(({ name }) => [`xdr_${name}`, codec]));
}
