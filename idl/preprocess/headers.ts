import { basename, dirname, join, resolve } from "node:path";
import type { Diagnostics } from "../diagnostics.ts";
import { readSource } from "./files.ts";
import { type CInclude, type Preprocessed, preprocessFiles, type SourceOptions } from "./preprocess.ts";

/** Headers of the C library and of libtirpc, which are not generated from a `.x` file. */
const SYSTEM_HEADER =
  /^(?:(?:sys|netinet|arpa)\/.*|rpc\/(?:rpc|types|xdr|auth\w*|clnt|svc)|std\w+|strings?|ctype|errno|fcntl|inttypes|limits|time|unistd)\.h$/;

interface FollowedHeaders {
  /** The preprocessor output, indexed by the path of the `.x` file. */
  readonly followed: Map<string, Preprocessed>;
  /** The names, derived from `%#include` lines, of the `.x` files that were not found. */
  readonly missingSources: string[];
}

/**
 * Preprocesses the `.x` file from which rpcgen generates each of `headers`, recursively, skipping files that
 * are already loaded. As in rpcgen, each file has its own macro table.
 */
export function followHeaders(
  headers: readonly CInclude[],
  options: SourceOptions,
  diagnostics: Diagnostics,
): FollowedHeaders {
  const followed = new Map<string, Preprocessed>();
  const missingSources = new Set<string>();
  const pending = [...headers];
  for (const include of pending) {
    const path = findHeaderSource(include, options);
    if (!path && !SYSTEM_HEADER.test(include.header)) missingSources.add(getSourceName(include.header));
    if (!path || [...diagnostics.sources.keys()].some((known) => resolve(known) === resolve(path))) continue;
    const source = preprocessFiles([path], options, diagnostics);
    followed.set(path, source);
    for (const next of source.cIncludes) pending.push(next);
  }
  return { followed, missingSources: [...missingSources] };
}

function getSourceName(header: string): string {
  return header.replace(/\.\w+$/, ".x");
}

function findHeaderSource(
  { header, file }: CInclude,
  { includeDirs = [], read = readSource }: SourceOptions,
): string | undefined {
  const name = getSourceName(header);
  // Also tries the base name, because headers are often installed in a subdirectory, as in <rpcsvc/nis.h>.
  return [name, basename(name)]
    .flatMap((tail) => [dirname(file), ...includeDirs].map((directory) => join(directory, tail)))
    .find((path) => {
      try {
        read(path);
        return true;
      } catch {
        return false;
      }
    });
}
