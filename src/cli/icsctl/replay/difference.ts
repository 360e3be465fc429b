// A difference between two replies, and its bounded text form.

import { escapeControlCharacters } from "../../../util/text.ts";

const MAX_VALUE_CHARS = 160;
const MAX_PATH_CHARS = 400;
/** The number of equal characters that an excerpt shows before the first unequal one. Even, for hex. */
const CONTEXT_CHARS = 16;
const EXCERPT_CHARS = 64;

export interface Difference {
  /** `status`, `resultHex`, `trailing bytes`, or a path that starts with `result`. */
  readonly path: string;
  readonly expected: string;
  readonly actual: string;
  readonly note?: string;
}

export function truncateText(text: string, maxLength: number): string {
  return text.length > maxLength ? `${text.slice(0, maxLength)}... (${text.length} characters)` : text;
}

export function formatJson(json: unknown): string {
  return truncateText(JSON.stringify(json), MAX_VALUE_CHARS);
}

/** Describes two unequal strings. Long ones are shown from near their first unequal character. */
export function describeStrings(expected: string, actual: string, isHex: boolean): Omit<Difference, "path"> {
  if (Math.max(expected.length, actual.length) <= EXCERPT_CHARS * 2)
    return { expected: formatJson(expected), actual: formatJson(actual) };
  const [unit, unitChars] = isHex ? ["byte", 2] : ["character", 1];
  let index = 0;
  while (index < expected.length && expected[index] === actual[index]) index++;
  const offset = Math.floor(index / unitChars);
  const start = Math.max(0, offset * unitChars - CONTEXT_CHARS);
  const end = start + EXCERPT_CHARS;
  const formatExcerpt = (text: string): string =>
    `${start > 0 ? "..." : ""}${JSON.stringify(text.slice(start, end))}${end < text.length ? "..." : ""}` +
    ` (${text.length / unitChars} ${unit}s)`;
  return {
    expected: formatExcerpt(expected),
    actual: formatExcerpt(actual),
    note: `first difference at ${unit} ${offset}`,
  };
}

export function formatDifference({ path, expected, actual, note }: Difference): string {
  return escapeControlCharacters(
    `${truncateText(path, MAX_PATH_CHARS)}: expected ${expected}, actual ${actual}${note ? ` (${note})` : ""}`,
  );
}

/** Keeps the first differences of one reply, and counts all of them. */
export class DifferenceList {
  static readonly MAX_LENGTH = 10;
  readonly items: Difference[] = [];
  count = 0;

  /** `createDifference` is called only if the difference is kept. */
  add(createDifference: () => Difference): void {
    if (this.count++ < DifferenceList.MAX_LENGTH) this.items.push(createDifference());
  }
}
