import { readFileSync, statSync } from "node:fs";
import { dirname, isAbsolute, join } from "node:path";
import { getSystemErrorMap } from "node:util";
import type { Diagnostics } from "../diagnostics.ts";
import { MAX_FILE_BYTES } from "../limits.ts";
import { tokenizeText } from "../parse/lexer.ts";
import type { Token } from "../parse/token.ts";

export interface SourceFile {
  readonly path: string;
  readonly chars: number;
  readonly tokens: readonly Token[];
}

/**
 * Reads the source file at `path`. Throws above `MAX_FILE_BYTES`, and for a device, which may have no end of
 * file.
 */
export function readSource(path: string): string {
  const stats = statSync(path);
  if (!stats.isFile()) throw new Error("not a regular file");
  if (stats.size > MAX_FILE_BYTES)
    throw new Error(`file size ${stats.size} exceeds the limit of ${MAX_FILE_BYTES} bytes`);
  return readFileSync(path, "utf8");
}

/** Returns the description of a file-system `error`, without the code, syscall and path that Node adds. */
export function getFileErrorReason(error: unknown): string {
  const { errno, message = String(error) } = Object(error) as Partial<NodeJS.ErrnoException>;
  return getSystemErrorMap().get(errno ?? 0)?.[1] ?? message;
}

/** Finds, reads, tokenizes and caches source files. */
export class Files {
  private readonly loaded = new Map<string, SourceFile>();
  private readonly read: (path: string) => string;
  private readonly includeDirs: readonly string[];
  private readonly diagnostics: Diagnostics;

  constructor(read: (path: string) => string, includeDirs: readonly string[], diagnostics: Diagnostics) {
    this.read = read;
    this.includeDirs = includeDirs;
    this.diagnostics = diagnostics;
  }

  /** Loads an input file. A read failure is fatal, because all later errors would be follow-on errors. */
  openInput(path: string): SourceFile {
    const found = this.loadFile(path);
    return typeof found === "string" ? this.diagnostics.abort(undefined, found) : found;
  }

  /** Loads the file of an `#include` from the including file's directory or from an include directory. */
  openInclude(name: string, at: Token, isQuoted: boolean): SourceFile {
    const includerDirectory = dirname(at.file);
    const directories = isQuoted
      ? [includerDirectory, ...this.includeDirs]
      : [...this.includeDirs, includerDirectory];
    const failures: string[] = [];
    for (const path of isAbsolute(name) ? [name] : directories.map((directory) => join(directory, name))) {
      const found = this.loadFile(path);
      if (typeof found !== "string") return found;
      failures.push(found);
    }
    const hint = name.endsWith(".h") ? "use %#include for a C header" : "pass the file's directory with -I";
    return this.diagnostics.abort(at, failures.join("; "), hint);
  }

  /** Returns the file at `path`, or an error message if reading fails. */
  private loadFile(path: string): SourceFile | string {
    const known = this.loaded.get(path);
    if (known) return known;
    let text: string;
    try {
      text = this.read(path);
    } catch (error) {
      return `cannot read '${path}': ${getFileErrorReason(error)}`;
    }
    text = text.replace(/^\ufeff/, "").replace(/\r\n?/g, "\n");
    this.diagnostics.sources.set(path, text);
    if (text.includes("\0")) {
      this.diagnostics.abort(
        undefined,
        `'${path}' contains NUL bytes: the file is UTF-16 or binary`,
        "save the file as UTF-8",
      );
    }
    const file = { path, chars: text.length, tokens: tokenizeText(path, text) };
    this.loaded.set(path, file);
    return file;
  }
}
