import { suggestName } from "../../xdr/suggest.ts";
import type { Diagnostics } from "../diagnostics.ts";
import type { Token } from "./token.ts";

/** A terminal of the grammar. */
export interface Expected {
  readonly literal?: string;
  readonly type?: string;
}

const CLOSERS = [";", ",", "}", ")", "]", ">", ":"];

/** Reports that the token at `index`, or the end of the file, matches no terminal in `expected`. */
export function reportSyntaxError(
  tokens: readonly Token[],
  index: number,
  expected: readonly Expected[],
  diagnostics: Diagnostics,
): void {
  const found: Token | undefined = tokens[index];
  const previous: Token | undefined = tokens[index - 1];
  if (found?.type === "unclosed") {
    diagnostics.report(found, "unterminated string literal", 'add " before the end of the line');
    return;
  }
  if (found?.type === "stray") {
    const code = found.text.codePointAt(0)?.toString(16).toUpperCase().padStart(4, "0");
    diagnostics.report(found, `unexpected character '${found.text}' (U+${code})`);
    return;
  }
  const literals = new Set(expected.flatMap(({ literal }) => literal ?? []));
  const types = new Set(expected.flatMap(({ type }) => type ?? []));
  const expectedText = describeExpectedTokens(literals, types);
  // A missing terminator is reported at the end of the previous token, not at the start of the next line.
  if (previous && (!found || (found.startsLine && literals.has(";") && !literals.has("typedef")))) {
    const end = { ...previous, column: previous.column + previous.length, length: 1 };
    const next = found ? `'${found.text}'` : "the end of the file";
    diagnostics.report(
      end,
      `expected ${expectedText} before ${next}`,
      literals.has(";") ? "add ';' here" : undefined,
    );
  } else {
    diagnostics.report(
      found,
      `expected ${expectedText}, found '${found.text}'`,
      getSyntaxHint(found, literals, types),
    );
  }
}

/** Formats the expected tokens for a message, with categories such as "a type" in place of keyword lists. */
function describeExpectedTokens(literals: ReadonlySet<string>, types: ReadonlySet<string>): string {
  if (literals.has("typedef")) return "a definition";
  if (types.has("number")) return "a value";
  const words: string[] = [];
  if (literals.has("bool")) words.push("a type");
  else if (types.has("name")) words.push("a name");
  else if (types.has("string")) words.push("a string");
  const isAfterValue = literals.has("<<");
  for (const literal of [...literals].sort()) {
    const isTypeWord =
      words.length > 0 && /^\w/.test(literal) && !["case", "default", "switch"].includes(literal);
    if (!isTypeWord && (!isAfterValue || CLOSERS.includes(literal))) words.push(`'${literal}'`);
  }
  const last = words.pop();
  return words.length > 0 ? `${words.join(", ")} or ${last}` : `${last}`;
}

function getSyntaxHint(
  found: Token,
  literals: ReadonlySet<string>,
  types: ReadonlySet<string>,
): string | undefined {
  if (found.macro) return `expanded from macro '${found.macro}'`;
  if (found.type === "keyword" && types.has("name")) return `'${found.text}' is a reserved word`;
  if (found.text === "," && literals.has(";")) return "declare each name separately, terminated by ';'";
  if (found.text === ";" && literals.has(",") && literals.has("}")) return "separate enumerators with ','";
  if (found.text === "[" || found.text === "<")
    return "for an array of arrays or of optionals, typedef the element";
  if (found.text === "%") return "a C passthrough line must start with '%'";
  return found.type === "name" ? suggestName(found.text, literals) : undefined;
}
