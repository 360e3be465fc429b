import type { Span } from "../diagnostics.ts";

/** A lexical token. A token from a macro expansion has the location of the macro invocation. */
export interface Token extends Span {
  readonly type:
    | "name"
    /** A name that contains `::`. */
    | "qualified"
    | "keyword"
    | "number"
    | "string"
    | "punctuation"
    /** A whole line that starts with `%`. */
    | "passthrough"
    /** An unterminated comment or string. */
    | "unclosed"
    | "stray";
  readonly text: string;
  readonly startsLine: boolean;
  /** True if whitespace or a comment precedes the token. */
  readonly hasLeadingSpace: boolean;
  /** The doc comment of the declaration that starts with this token. */
  doc?: string;
  /** The name of the macro whose expansion produced the token. */
  readonly macro?: string;
  /** True if the token names a macro and occurs in that macro's own expansion, so it is never expanded. */
  readonly isExpansionDisabled?: boolean;
}

/** Whether `token` is an identifier for the preprocessor, which does not distinguish keywords. */
export function isWord(token: Token | undefined): token is Token & { type: "name" | "keyword" } {
  return token?.type === "name" || token?.type === "keyword";
}

/** Formats `tokens` as text, with each whitespace sequence normalized to one space. */
export function formatTokens(tokens: readonly Token[]): string {
  return tokens.map((token, index) => (index > 0 && token.hasLeadingSpace ? " " : "") + token.text).join("");
}
