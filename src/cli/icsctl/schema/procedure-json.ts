// Converts a procedure's arguments and result to and from JSON text.

import { findReachableDefinitions, getSignatureTypes } from "../../../../idl/print.ts";
import { encodeSampleArguments } from "../../../../idl/samples/arguments.ts";
import type { Schema } from "../../../../idl/schema.ts";
import { Reader, Writer } from "../../../../xdr/index.ts";
import type { Service } from "../../../ics/common/service.ts";
import { getErrorMessage } from "../../../util/text.ts";
import { escapeLines, UsageError } from "../../common/run-program.ts";
import { loadJsonCodecs, loadServices } from "./load-module.ts";
import type { ResolvedProcedure } from "./service-catalog.ts";

export interface JsonProcedure {
  readonly service: Service;
  /** The procedure's key in `service.procedures`. */
  readonly key: string;
  parseArguments(texts: readonly string[]): unknown[];
  formatResult(result: unknown): string;
  /** Returns a sample JSON text for each argument. */
  formatTemplate(): string[];
}

/** Generates and imports code for only this procedure and the types that it references. */
export async function loadProcedure({
  qualifiedName,
  program,
  version,
  procedure,
}: ResolvedProcedure): Promise<JsonProcedure> {
  const schema: Schema = {
    constants: [],
    types: findReachableDefinitions(getSignatureTypes(procedure)),
    programs: [{ ...program, versions: [{ ...version, procedures: [procedure] }] }],
  };
  const [[service], getJsonCodec] = await Promise.all([loadServices(schema), loadJsonCodecs(schema)]);
  const [key] = Object.keys(service.procedures);
  const types = procedure.parameters.map(({ type }) => type);
  return {
    service,
    key,
    parseArguments(texts) {
      if (texts.length !== types.length) {
        const hint = `run 'icsctl describe' with ${qualifiedName} for its ${types.length > 0 ? "argument template" : "signature"}`;
        throw new UsageError(
          `${qualifiedName} takes ${types.length} argument(s), not ${texts.length}: ${hint}`,
        );
      }
      return texts.map((text, i) => {
        try {
          return getJsonCodec(types[i]).parse(text);
        } catch (error) {
          throw new UsageError(`argument ${i + 1} of ${qualifiedName}: ${getErrorMessage(error)}`);
        }
      });
    },
    formatResult: (result) =>
      procedure.result ? escapeLines(getJsonCodec(procedure.result).stringify(result, 2)) : "null",
    formatTemplate() {
      const bytes = encodeSampleArguments(types);
      const args = new Reader();
      args.open(bytes, new DataView(bytes.buffer, bytes.byteOffset, bytes.length), 0, bytes.length, false);
      const values = service.procedures[key].decodeArgs({ args, result: new Writer() });
      return values.map((value, i) => getJsonCodec(types[i]).stringify(value, 2));
    },
  };
}

/** Splits concatenated JSON texts without validating them. The JSON codec reports any syntax error. */
export function splitJsonTexts(text: string): string[] {
  const texts: string[] = [];
  let start = 0;
  let depth = 0;
  let inString = false;
  for (const { 0: token, index } of text.matchAll(/\\.?|["{}[\]]|[^\s\\"{}[\]]+/gs)) {
    if (depth === 0 && !inString) start = index;
    if (token === '"') inString = !inString;
    else if (!inString && (token === "{" || token === "[")) depth++;
    else if (!inString && (token === "}" || token === "]")) depth--;
    if (depth === 0 && !inString) texts.push(text.slice(start, index + token.length));
  }
  return depth === 0 && !inString ? texts : [...texts, text.slice(start)];
}
