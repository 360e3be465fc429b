import { MAX_ERRORS } from "./limits.ts";
import type { SourceLocation } from "./schema.ts";

/** A range of `length` characters in one source line. */
export interface Span extends SourceLocation {
  readonly length: number;
}

/** One error in the user's source. */
export interface Diagnostic {
  readonly message: string;
  /** Absent if the error has no source location, such as a failure to read a file. */
  readonly span?: Span;
  /** A suggested fix. */
  readonly hint?: string;
}

/**
 * All errors of one compilation. `message` formats each error with its source line, for display in a
 * terminal.
 */
export class CompileError extends Error {
  override readonly name = "CompileError";
  readonly diagnostics: readonly Diagnostic[];
  /** Each of `diagnostics`, formatted. These are the lines of `message`. */
  readonly texts: readonly string[];
  /** The files that were read before the compilation failed. */
  readonly files: readonly string[];

  constructor(
    diagnostics: readonly (Diagnostic & { text?: string })[],
    sources: ReadonlyMap<string, string> = new Map(),
  ) {
    const lines = new Map([...sources].map(([file, text]) => [file, text.split("\n")]));
    const texts = diagnostics.map((diagnostic) => diagnostic.text ?? formatDiagnostic(diagnostic, lines));
    super(texts.join("\n"));
    this.texts = texts;
    this.diagnostics = diagnostics;
    this.files = [...sources.keys()];
  }
}

/** Collects the errors of one compilation. */
export class Diagnostics {
  /** The text of each file read so far, by path. */
  readonly sources = new Map<string, string>();
  /** The types and constants that were reported as unknown. */
  readonly unknownNames = new Set<string>();
  /**
   * The missing `.x` files that correspond to `%#include` headers. These files may define an unknown name.
   */
  missingSources: readonly string[] = [];
  private readonly errors = new Map<string, Diagnostic>();

  /**
   * Records an error, deduplicated by location and message. Throws a `CompileError` after `MAX_ERRORS`
   * errors.
   */
  report(at: Span | undefined, message: string, hint?: string): void {
    if (this.errors.size === MAX_ERRORS)
      throw this.createError({ message: `stopped after ${MAX_ERRORS} errors` });
    const span = at && { ...toLocation(at), length: at.length };
    this.errors.set(`${span && formatLocation(span)} ${message}`, { message, span, hint });
  }

  /** Records a fatal error, and throws a `CompileError` with all recorded errors. */
  abort(at: Span | undefined, message: string, hint?: string): never {
    this.report(at, message, hint);
    throw this.createError();
  }

  /** Throws a `CompileError` if any error has been recorded. */
  throwIfFailed(): void {
    if (this.errors.size > 0) throw this.createError();
  }

  private createError(...last: Diagnostic[]): CompileError {
    const files = [...this.sources.keys()];
    const sorted = [...this.errors.values()].sort(({ span: a }, { span: b }) =>
      a && b
        ? files.indexOf(a.file) - files.indexOf(b.file) || a.line - b.line || a.column - b.column
        : Number(!b) - Number(!a),
    );
    return new CompileError([...sorted, ...last], this.sources);
  }
}

/** Copies only the `SourceLocation` properties of a token or span. */
export function toLocation({ file, line, column }: SourceLocation): SourceLocation {
  return { file, line, column };
}

/** Formats a source location as `file:line:column`. */
export function formatLocation({ file, line, column }: SourceLocation): string {
  return `${file}:${line}:${column}`;
}

const MAX_EXCERPT_COLUMNS = 160;
const MAX_MESSAGE_CHARS = 1000;

function formatDiagnostic({ message, span, hint }: Diagnostic, lines: ReadonlyMap<string, string[]>): string {
  const heading = replaceControlCharacters(
    `${span ? `${formatLocation(span)}: ` : ""}error: ${truncateMessage(message)}`,
  );
  const hintText = hint ? replaceControlCharacters(truncateMessage(hint)) : "";
  const line = span && lines.get(span.file)?.[span.line - 1];
  if (!span || line === undefined) return hintText ? `${heading}\n      = ${hintText}` : heading;

  const start = span.column - 1;
  const from = line.length > MAX_EXCERPT_COLUMNS ? Math.max(0, start - MAX_EXCERPT_COLUMNS / 2) : 0;
  const to = from + MAX_EXCERPT_COLUMNS;
  const formatExcerpt = (end: number): string =>
    (from > 0 ? "..." : "") + replaceControlCharacters(expandTabs(line.slice(from, Math.min(end, to))));
  const indent = formatExcerpt(start).length;
  const carets = "^".repeat(Math.max(1, formatExcerpt(start + span.length).length - indent));
  const number = String(span.line).padStart(5);
  return [
    heading,
    `${number} | ${formatExcerpt(to)}${line.length > to ? "..." : ""}`.trimEnd(),
    `${" ".repeat(number.length)} | ${" ".repeat(indent)}${carets} ${hintText}`.trimEnd(),
  ].join("\n");
}

function truncateMessage(text: string): string {
  return text.length > MAX_MESSAGE_CHARS ? `${text.slice(0, MAX_MESSAGE_CHARS)}...` : text;
}

function expandTabs(text: string): string {
  return text.split("\t").reduce((done, part) => done + " ".repeat(8 - (done.length % 8)) + part);
}

/**
 * Replaces control and format characters, which could move a terminal's cursor or reorder its text, with
 * U+FFFD.
 */
function replaceControlCharacters(text: string): string {
  return text.replace(/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, "\ufffd");
}
