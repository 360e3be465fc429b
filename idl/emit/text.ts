// Formats generated code, and escapes user text to prevent code injection.

import { escapeCodeUnit } from "../../xdr/text/escape.ts";

export type Lines = readonly string[];

const MAX_LINE_CHARS = 100;

export function indentLines(lines: Lines): string[] {
  return lines.map((line) => (line === "" ? line : `  ${line}`));
}

/** Formats `head {`, the indented `body`, and `}` followed by `tail`. */
export function formatBlock(head: string, body: Lines, tail = ""): string[] {
  return [`${head} {`, ...indentLines(body), `}${tail}`];
}

/**
 * Formats `items` between `head` and `tail`: on one line with `padding` if within `MAX_LINE_CHARS`, or else
 * one per line.
 */
export function formatList(head: string, items: Lines, tail: string, padding = ""): string[] {
  const line = items.length === 0 ? head + tail : head + padding + items.join(", ") + padding + tail;
  return line.length <= MAX_LINE_CHARS ? [line] : [head, ...items.map((item) => `  ${item},`), tail];
}

/** Formats `items` as `formatList` does, enclosed in braces. */
export function formatBracedList(head: string, items: Lines, tail: string): string[] {
  return formatList(`${head}{`, items, `}${tail}`, " ");
}

/** Formats a call expression, omitting trailing `undefined` arguments. */
export function formatCall(callee: string, ...args: (string | number | undefined)[]): string {
  const given = args.slice(0, args.findLastIndex((arg) => arg !== undefined) + 1);
  return `${callee}(${given.map(String).join(", ")})`;
}

/** Formats `text` as a string literal that contains only printable ASCII. */
export function quoteString(text: string): string {
  return JSON.stringify(text).replace(/[^ -;=-~]/g, escapeCodeUnit);
}

/**
 * Formats `doc` as JSDoc, escaped so that `doc` cannot close the comment or form a compiler or bundler
 * directive.
 */
export function formatJsdoc(doc: string | undefined): string[] {
  if (doc === undefined || doc.trim() === "") return [];
  const lines = doc
    .trim()
    .split(/\r\n|[\n\r\u2028\u2029]/)
    .map((line) =>
      line
        .replace(/[\p{Cc}\p{Cs}\p{Bidi_Control}]/gu, " ")
        .replace(/(?<=[*<])\//g, "\\/")
        .replace(/(?<!\w)@|#(?=__|\s*source)/g, "\\$&")
        .replace(/(?<=sourceMappingURL|sourceURL)=/g, " =")
        .replaceAll("biome-ignore", "biome\\-ignore")
        .trimEnd(),
    );
  if (lines.length === 1) return [`/** ${lines[0]} */`];
  return ["/**", ...lines.map((line) => ` * ${line}`.trimEnd()), " */"];
}
