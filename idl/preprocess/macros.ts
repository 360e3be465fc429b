import type { Diagnostics } from "../diagnostics.ts";
import { MAX_EXPANSION_CHARS, MAX_NESTING } from "../limits.ts";
import { tokenizeText } from "../parse/lexer.ts";
import { formatTokens, isWord, type Token } from "../parse/token.ts";

interface Macro {
  /** Maps each parameter name to its index. Absent for an object-like macro. */
  readonly parameters?: ReadonlyMap<string, number>;
  readonly isVariadic: boolean;
  readonly body: readonly Token[];
  /** True while the macro's replacement is rescanned, which disables recursive expansion. */
  isExpanding: boolean;
}

/** The stack of tokens to scan. A `Macro` entry marks the end of that macro's replacement. */
type Pending = (Token | Macro)[];

/** Stores and expands C preprocessor macros. */
export class Macros {
  private readonly table = new Map<string, Macro>();
  private readonly diagnostics: Diagnostics;
  private expandedChars = 0;

  constructor(diagnostics: Diagnostics) {
    this.diagnostics = diagnostics;
  }

  has(name: string): boolean {
    return this.table.has(name);
  }

  undefineMacro(name: string): void {
    this.table.delete(name);
  }

  /** Defines macro `name` from `rest`, the tokens that follow the name in a `#define`. */
  defineMacro(name: Token, rest: readonly Token[]): void {
    let body = rest;
    let parameters: Map<string, number> | undefined;
    let isVariadic = false;
    if (hasParameters(rest)) {
      const close = rest.findIndex((token) => token.text === ")");
      const list = rest.slice(1, close);
      const shape = list.map((token) => (isWord(token) ? "w" : token.text)).join("");
      if (close === -1 || !/^(?:(?:w,)*(?:w|w?\.\.\.))?$/.test(shape)) {
        this.diagnostics.report(name, `the parameters of macro '${name.text}' are malformed`);
        return;
      }
      const names = list.filter(isWord).map((token) => token.text);
      isVariadic = shape.endsWith("...");
      if (isVariadic && !shape.endsWith("w...")) names.push("__VA_ARGS__");
      parameters = new Map(names.map((parameter, index) => [parameter, index]));
      body = rest.slice(close + 1);
    }
    if (body[0]?.text === "##" || body.at(-1)?.text === "##") {
      this.diagnostics.report(name, `'##' cannot be the first or last token of macro '${name.text}'`);
      return;
    }
    this.table.set(name.text, { parameters, isVariadic, body, isExpanding: false });
  }

  /** Adds `charCount` to the total expansion size. Throws a `CompileError` above `MAX_EXPANSION_CHARS`. */
  countExpansion(charCount: number, at: Token): void {
    this.expandedChars += charCount;
    if (this.expandedChars <= MAX_EXPANSION_CHARS) return;
    const message = `macros and repeated includes expand to more than ${MAX_EXPANSION_CHARS} characters`;
    this.diagnostics.abort(at, message);
  }

  /** Expands every macro in `tokens`. */
  expandTokens(tokens: readonly Token[], depth = 0): Token[] {
    const output: Token[] = [];
    const pending: Pending = tokens.toReversed();
    for (let token = this.takeToken(pending); token; token = this.takeToken(pending)) {
      const macro = token.isExpansionDisabled ? undefined : this.table.get(token.text);
      const args = macro?.parameters ? this.takeArguments(token, macro, pending) : [];
      if (!macro || !args) {
        output.push(token);
        continue;
      }
      if (macro.parameters && depth >= MAX_NESTING) {
        this.diagnostics.abort(token, `macro calls nest deeper than ${MAX_NESTING} levels`);
      }
      const replacement = this.substituteArguments(token, macro, args, depth);
      if (replacement[0])
        replacement[0] = { ...replacement[0], doc: token.doc, hasLeadingSpace: token.hasLeadingSpace };
      macro.isExpanding = true;
      pending.push(macro);
      for (const next of replacement.reverse()) pending.push(next);
    }
    return output;
  }

  private takeToken(pending: Pending): Token | undefined {
    for (let next = pending.pop(); next; next = pending.pop()) {
      if ("body" in next) next.isExpanding = false;
      else return this.table.get(next.text)?.isExpanding ? { ...next, isExpansionDisabled: true } : next;
    }
    return undefined;
  }

  /**
   * Consumes the arguments of a macro call. Returns undefined if no `(` follows or the argument count is
   * wrong.
   */
  private takeArguments(name: Token, macro: Macro, pending: Pending): Token[][] | undefined {
    const open = this.takeToken(pending);
    if (open?.text !== "(") {
      if (open) pending.push(open);
      return undefined;
    }
    const expectedCount = macro.parameters?.size ?? 0;
    const args: Token[][] = [[]];
    for (let depth = 0; ;) {
      const token = this.takeToken(pending);
      if (!token) this.diagnostics.abort(name, `unterminated argument list of macro '${name.text}'`);
      this.countExpansion(1, name);
      if (token.text === "(") depth++;
      if (token.text === ")" && depth-- === 0) break;
      if (token.text === "," && depth === 0 && !(macro.isVariadic && args.length === expectedCount))
        args.push([]);
      else args[args.length - 1].push(token);
    }
    if (expectedCount === 0 && args.length === 1 && args[0].length === 0) return [];
    if (macro.isVariadic && args.length === expectedCount - 1) args.push([]);
    if (args.length === expectedCount) return args;
    this.diagnostics.report(
      name,
      `macro '${name.text}' takes ${expectedCount} argument(s), not ${args.length}`,
    );
    return undefined;
  }

  private substituteArguments(
    use: Token,
    { parameters, isVariadic, body }: Macro,
    args: Token[][],
    depth: number,
  ): Token[] {
    const getArgument = (index: number): Token[] | undefined =>
      args[parameters?.get(body[index]?.text) ?? -1];
    const expanded = new Map<Token[], Token[]>();
    const output: Token[] = [];
    let isLeftEmpty = false;
    this.countExpansion(body.length + 1, use);

    for (let index = 0; index < body.length; index++) {
      const isPasting = body[index].text === "##";
      if (isPasting) index++;
      const { hasLeadingSpace } = body[index];
      const quoted = body[index].text === "#" ? getArgument(index + 1) : undefined;
      const argument = getArgument(index);
      let segment: Token[];
      if (quoted)
        segment = [
          createExpandedToken(use, {
            type: "string",
            text: stringizeTokens(quoted),
            hasLeadingSpace: body[index++].hasLeadingSpace,
          }),
        ];
      else if (!argument) segment = [createExpandedToken(use, body[index])];
      else if (isPasting || body[index + 1]?.text === "##") segment = argument;
      else {
        segment = expanded.get(argument) ?? this.expandTokens(argument, depth + 1);
        expanded.set(argument, segment);
      }

      // As in GNU C, `, ## __VA_ARGS__` pastes no tokens, and removes the comma if the argument list is
      // empty.
      const isOptionalComma =
        isPasting && isVariadic && argument === args.at(-1) && body[index - 2].text === ",";
      if (isOptionalComma && segment.length === 0) output.pop();
      segment.forEach((token, tokenIndex) => {
        const left =
          tokenIndex === 0 && isPasting && !isLeftEmpty && !isOptionalComma ? output.pop() : undefined;
        const next = left
          ? this.pasteTokens(left, token)
          : tokenIndex === 0
            ? { ...token, hasLeadingSpace }
            : token;
        this.countExpansion(next.text.length, use);
        output.push(next);
      });
      isLeftEmpty = segment.length === 0 && (isLeftEmpty || !isPasting);
    }
    return output;
  }

  private pasteTokens(left: Token, right: Token): Token {
    const text = left.text + right.text;
    const [joined] = tokenizeText(left.file, text);
    if (joined?.text === text) return { ...left, type: joined.type, text, isExpansionDisabled: false };
    this.diagnostics.report(
      left,
      `pasting '${left.text}' and '${right.text}' with ## does not produce a valid token`,
    );
    return left;
  }
}

/** Whether the tokens after a macro's name start with a list of parameters. */
export function hasParameters(rest: readonly Token[]): boolean {
  return rest[0]?.text === "(" && !rest[0].hasLeadingSpace;
}

function createExpandedToken(
  use: Token,
  { type, text, hasLeadingSpace }: Pick<Token, "type" | "text" | "hasLeadingSpace">,
): Token {
  const { file, line, column, length, macro = use.text } = use;
  return {
    type,
    text,
    file,
    line,
    column,
    length,
    startsLine: false,
    hasLeadingSpace,
    doc: undefined,
    macro,
  };
}

function stringizeTokens(tokens: readonly Token[]): string {
  return `"${formatTokens(tokens).replace(/["\\]/g, "\\$&")}"`;
}
