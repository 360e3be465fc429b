import nearley from "nearley";
import type { Diagnostics } from "../diagnostics.ts";
import { MAX_NESTING } from "../limits.ts";
import compiled from "./grammar.gen.ts";
import type { Definition, EnumBody, Item } from "./syntax.ts";
import { type Expected, reportSyntaxError } from "./syntax-error.ts";
import { formatTokens, type Token } from "./token.ts";

/** A definition and its enclosing namespaces, outermost first. */
export interface Scoped {
  readonly definition: Definition;
  readonly namespaces: readonly string[];
}

export interface Parsed {
  readonly definitions: readonly Scoped[];
  /** The text of each token skipped in error recovery. Unknown-name errors are suppressed for these names. */
  readonly skipped: ReadonlySet<string>;
}

const grammar = nearley.Grammar.fromCompiled(compiled);
const TAGS = ["enum", "struct", "union"];
const DEFINITION_STARTS = new Set("const typedef enum struct union program namespace service".split(" "));

/** Parses each token list in `units`. After a syntax error, resumes at the next definition. */
export function parseUnits(units: readonly (readonly Token[])[], diagnostics: Diagnostics): Parsed {
  const definitions: Scoped[] = [];
  const skipped = new Set<string>();
  for (const tokens of units) {
    const openNamespaces: Token[] = [];
    let namespaces: string[] = [];
    let hasRecovered = false;
    for (let start = 0; start < tokens.length;) {
      if (tokens[start].text === "pragma") {
        do start++;
        while (start < tokens.length && !tokens[start].startsLine && tokens[start - 1].text !== ";");
        continue;
      }
      const aliasLength = measureReplacedTagAlias(tokens, start);
      if (aliasLength > 0) {
        start += aliasLength;
        continue;
      }
      const parser = new ItemParser(tokens, start, diagnostics);
      const item = parser.parseItem();
      let end = start + parser.current;
      if (!item) {
        end = findNextDefinition(tokens, start, end);
        for (const token of tokens.slice(start, end)) skipped.add(token.text);
        hasRecovered = true;
      } else if (item.kind === "namespace") {
        if (openNamespaces.push(item.name) > MAX_NESTING) {
          diagnostics.abort(item.name, `namespaces nest deeper than ${MAX_NESTING} levels`);
        }
        namespaces = [...namespaces, item.name.text];
      } else if (item.kind === "close") {
        if (!openNamespaces.pop() && !hasRecovered) diagnostics.report(tokens[start], "unmatched '}'");
        namespaces = namespaces.slice(0, -1);
      } else if (item.kind === "bool") {
        if (!isStandardBool(item.body)) {
          diagnostics.report(
            item.name,
            "'bool' can only be defined as { FALSE = 0, TRUE = 1 }",
            "rename this enum",
          );
        }
      } else if (item.kind !== "empty") definitions.push({ definition: item, namespaces });
      start = end;
    }
    if (hasRecovered) continue;
    for (const name of openNamespaces)
      diagnostics.report(name, `namespace '${name.text}' has no closing brace`, "add '}'");
  }
  return { definitions, skipped };
}

function isStandardBool({ members }: EnumBody): boolean {
  const enumerators = members.map(
    ({ name, value }, index) => `${name.text}=${value ? formatTokens(value) : index}`,
  );
  return enumerators.join() === "FALSE=0,TRUE=1";
}

/** The token count of a `typedef struct T T;` at `start` in which a macro has replaced `T`, or else 0. */
function measureReplacedTagAlias(tokens: readonly Token[], start: number): number {
  const macro = tokens[start + 2]?.macro;
  if (!macro || tokens[start].text !== "typedef" || !TAGS.includes(tokens[start + 1].text)) return 0;
  let end = start + 2;
  while (tokens[end]?.macro === macro && tokens[end].text !== ";") end++;
  const middle = (start + 2 + end) >> 1;
  const isAlias = formatTokens(tokens.slice(start + 2, middle)) === formatTokens(tokens.slice(middle, end));
  return isAlias && tokens[end]?.text === ";" ? end + 1 - start : 0;
}

/** The part of nearley's parse table that its type declarations omit. */
interface Chart {
  readonly table: { readonly scannable: { readonly rule: nearley.Rule; readonly dot: number }[] }[];
}

/** Parses the top-level item at token index `start`. `current` is the number of consumed tokens. */
class ItemParser extends nearley.Parser {
  private readonly tokens: readonly Token[];
  private readonly start: number;
  private readonly diagnostics: Diagnostics;
  private hasSyntaxError = false;

  constructor(tokens: readonly Token[], start: number, diagnostics: Diagnostics) {
    super(grammar, { lexer: createTokenFeed(tokens, start, diagnostics) });
    this.tokens = tokens;
    this.start = start;
    this.diagnostics = diagnostics;
  }

  parseItem(): Item | undefined {
    try {
      while (this.start + this.current < this.tokens.length) {
        const { results } = this.feed("");
        if (results.length > 1) throw new Error("the grammar is ambiguous");
        if (results.length === 1) return results[0];
      }
    } catch (error) {
      if (!this.hasSyntaxError) throw error;
    }
    const { scannable } = (this as unknown as Chart).table[this.current];
    const expected: Expected[] = scannable.map(({ rule, dot }) => rule.symbols[dot]);
    const errorIndex = this.start + this.current;
    const bodyEnd = this.findUnterminatedBody(errorIndex);
    if (bodyEnd === undefined) reportSyntaxError(this.tokens, errorIndex, expected, this.diagnostics);
    else reportSyntaxError(this.tokens, bodyEnd, [{ literal: ";" }], this.diagnostics);
    return undefined;
  }

  /**
   * Returns the index after a type definition's body if `;` is missing there. A following `program` parses as
   * a declarator.
   */
  private findUnterminatedBody(errorIndex: number): number | undefined {
    if (!TAGS.includes(this.tokens[this.start].text)) return undefined;
    const consumed = this.tokens.slice(this.start, errorIndex).map(({ text }) => text);
    const depth = consumed.reduce((sum, text) => sum + Number(text === "{") - Number(text === "}"), 0);
    if (depth > 0) return undefined;
    if (consumed.at(-1) === "}") return errorIndex;
    return consumed.at(-2) === "}" && this.tokens[errorIndex - 1].startsLine ? errorIndex - 1 : undefined;
  }

  /** Overrides nearley's error report, which is slow because it lists every derivation. */
  reportError(): string {
    this.hasSyntaxError = true;
    return "syntax error";
  }

  /** Rethrows an error from the token feed unchanged. */
  reportLexerError(error: unknown): never {
    throw error;
  }
}

/** Creates a nearley lexer over `tokens` that pauses after each token that could end an item. */
function createTokenFeed(tokens: readonly Token[], start: number, diagnostics: Diagnostics): nearley.Lexer {
  let position = start;
  let depth = 0;
  let isPaused = false;
  return {
    reset: () => {
      isPaused = false;
    },
    next: () => {
      const token = tokens[position];
      if (isPaused || !token) return undefined;
      position++;
      const { text } = token;
      if (text === "{" || text === "(") depth++;
      if (text === "}" || text === ")") depth--;
      if (depth > MAX_NESTING) diagnostics.abort(token, `brackets nest deeper than ${MAX_NESTING} levels`);
      isPaused = text === ";" || text === "{" || text === "}";
      // nearley reads `value` only from a token that has no `text`.
      return token as Token & { value: string };
    },
    save: () => ({}),
    formatError: () => "",
  };
}

/**
 * Returns the token index at which to resume after the item at `start` has a syntax error at `errorIndex`.
 */
function findNextDefinition(tokens: readonly Token[], start: number, errorIndex: number): number {
  let depth = 0;
  for (let index = start; index < tokens.length; index++) {
    const { text, startsLine, column } = tokens[index];
    if (index > start && index >= errorIndex && DEFINITION_STARTS.has(text)) {
      // If a closing brace is missing, indentation distinguishes a new definition from a member.
      const isOutdented = startsLine && column <= tokens[start].column;
      const isAfterBody = depth <= 0 && tokens[index - 1].text === "}";
      if (isAfterBody || (isOutdented && (depth <= 0 || !isMember(tokens, index)))) return index;
    }
    if (text === "{") depth++;
    if (text === "}") depth--;
    if (text === ";" && depth <= 0 && index >= errorIndex) return index + 1;
  }
  return tokens.length;
}

/** Whether the definition keyword at `index` starts a member declaration, as in `struct cell *next;`. */
function isMember(tokens: readonly Token[], index: number): boolean {
  const third = tokens[index + 2]?.text;
  return !["const", "typedef"].includes(tokens[index].text) && third !== "{" && third !== "switch";
}
