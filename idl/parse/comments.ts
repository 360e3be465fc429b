import type { Token } from "./token.ts";

/**
 * Matches license headers and version-control keywords, which describe the file and not the next definition.
 */
const BOILERPLATE =
  /\bcopyright\s+(?:\(c\)|©|\d{4})|\bCopyright [A-Z]|SPDX-|all rights reserved|licensed under|\bwarrant(?:y|ies) of\b|free software|@\(#\)|\$(?:Id|\w+BSD)[:$]/i;

/** Attaches each comment to the first token of the declaration that the comment describes. */
export class Comments {
  /** The consecutive whole-line comments that precede the next token. */
  private leading: string[] = [];
  private lastCommentLine = 0;
  private previous: Token | undefined;
  /** The first token of the most recent declaration, which receives trailing comments. */
  private subject: Token | undefined;
  /** The stack of `subject` values, one for each unclosed bracket. */
  private readonly outer: (Token | undefined)[] = [];
  private isTrailing = false;

  /** Processes the next comment. `comment` includes the delimiters. */
  addComment(comment: string, { line, column }: { line: number; column: number }, lineBreaks: number): void {
    const subject = this.subject;
    const isAdjacent = line <= this.lastCommentLine + 1;
    const isContinuation = this.isTrailing && isAdjacent && column > (subject?.column ?? 0);
    this.isTrailing = line === this.previous?.line || isContinuation;
    this.lastCommentLine = line + lineBreaks;
    if (!isAdjacent) this.leading = [];
    const text = extractCommentText(comment);
    if (!this.isTrailing) this.leading.push(text);
    else if (subject && text) subject.doc = subject.doc ? `${subject.doc}\n${text}` : text;
  }

  /** Processes the next token, and sets `token.doc` from the leading comments. */
  attachComments(token: Token): void {
    if (this.leading.length > 0) {
      const doc = this.leading.join("\n").trim();
      if (doc && token.line <= this.lastCommentLine + 1 && !BOILERPLATE.test(doc)) token.doc = doc;
      this.leading = [];
    }
    const { text, startsLine } = token;
    const before = this.previous?.text;
    // An opening brace at the start of a line belongs to the preceding declaration.
    if (text === "{" || text === "(") this.outer.push(this.subject);
    else if (text === "}" || text === ")") {
      const opener = this.outer.pop();
      this.subject = startsLine ? token : opener;
    } else if (startsLine || before === ";" || before === "," || before === "{") this.subject = token;
    this.previous = token;
    this.isTrailing = false;
  }
}

/** Strips the delimiters, leading asterisks, separator lines and common indentation from `comment`. */
function extractCommentText(comment: string): string {
  if (comment.startsWith("//")) {
    const text = comment.replace(/^\/+<? ?/, "").trimEnd();
    return isSeparatorLine(text) ? "" : text;
  }
  const [first, ...rest] = comment
    .slice(2, -2)
    .replace(/^\*+<?|(?<!\*)\*+$/g, "")
    .split("\n")
    .map((line, index) => (index > 0 ? line.replace(/^\s*%?\s?\*+(?=\s|$)/, "") : line).trimEnd())
    .map((line) => (isSeparatorLine(line) ? "" : line));
  const indentWidth = rest.reduce((min, line) => (line ? Math.min(min, line.search(/\S/)) : min), Infinity);
  return [first, ...rest.map((line) => line.slice(indentWidth))].join("\n").trim();
}

function isSeparatorLine(line: string): boolean {
  return /^[-=*/#_~]{4,}$/.test(line.trim());
}
