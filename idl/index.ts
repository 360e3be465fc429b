import { checkDefinitions } from "./check/check.ts";
import { CompileError, Diagnostics } from "./diagnostics.ts";
import { parsePasses } from "./passes.ts";
import { followHeaders } from "./preprocess/headers.ts";
import { type Preprocessed, preprocessFiles, type SourceOptions } from "./preprocess/preprocess.ts";
import type { Schema } from "./schema.ts";

export { CompileError, type Diagnostic } from "./diagnostics.ts";
export { emitModule, isGenerated } from "./emit/index.ts";
export { toRelativeSpecifier } from "./module-path.ts";
export { getFileErrorReason } from "./preprocess/files.ts";
export type { SourceOptions };

/** A schema and the paths of its source files. */
export interface LoadedSchema extends Schema {
  /** The path of every file that was read, including `#include` files. */
  readonly files: readonly string[];
  /** The `.x` files that were loaded because a `%#include` line names their C header. */
  readonly followed: readonly string[];
}

/**
 * Preprocesses, parses and checks `files`, which are `.x` and `.svc` files that share one namespace. If a
 * name is unknown, retries with the `.x` files that correspond to `%#include` headers. Throws one
 * `CompileError` that contains all errors.
 */
export function loadSchema(files: readonly string[], options: SourceOptions = {}): LoadedSchema {
  const initial = new Diagnostics();
  try {
    return buildSchema(preprocessFiles(files, options, initial), new Map(), initial);
  } catch (error) {
    if (initial.unknownNames.size === 0) throw error;
    const withHeaders = new Diagnostics();
    try {
      const inputs = preprocessFiles(files, options, withHeaders);
      const { followed, missingSources } = followHeaders(inputs.cIncludes, options, withHeaders);
      withHeaders.missingSources = missingSources;
      return buildSchema(inputs, followed, withHeaders);
    } catch (retryError) {
      const hasResolvedName = [...initial.unknownNames].some((name) => !withHeaders.unknownNames.has(name));
      if (hasResolvedName || !(retryError instanceof CompileError)) throw retryError;
      if (withHeaders.missingSources.length === 0) throw error;
    }
    // Repeats the first compilation, so that the hints of its errors name the missing files.
    const hinted = new Diagnostics();
    hinted.missingSources = withHeaders.missingSources;
    return buildSchema(preprocessFiles(files, options, hinted), new Map(), hinted);
  }
}

function buildSchema(
  inputs: Preprocessed,
  followed: ReadonlyMap<string, Preprocessed>,
  diagnostics: Diagnostics,
): LoadedSchema {
  const parsed = parsePasses([inputs, ...followed.values()], diagnostics);
  const schema = checkDefinitions(parsed, parsed.cDefines, diagnostics);
  return { ...schema, files: [...diagnostics.sources.keys()], followed: [...followed.keys()] };
}

/**
 * Like `loadSchema`, for the text `source`, named `input.x` in errors. Reads files only through
 * `options.read`.
 */
export function parseSchema(source: string, options: SourceOptions = {}): LoadedSchema {
  const file = "input.x";
  const readFile = (path: string): string => {
    if (path === file) return source;
    if (options.read) return options.read(path);
    throw new Error("no such file");
  };
  return loadSchema([file], { ...options, read: readFile });
}
