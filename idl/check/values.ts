import { type Diagnostics, formatLocation } from "../diagnostics.ts";
import { evaluateExpression } from "../expression.ts";
import { parseString } from "../literals.ts";
import type { EnumBody, Named, Numbered, Value } from "../parse/syntax.ts";
import { formatTokens, type Token } from "../parse/token.ts";
import { Macros } from "../preprocess/macros.ts";
import type { CDefine } from "../preprocess/preprocess.ts";
import type { Constant } from "../schema.ts";
import { BUILT_IN_VALUES } from "./built-ins.ts";
import { reportUnknownName, type Scope, SymbolTable, toDeclaration, UniqueNames } from "./names.ts";

/** The value of a symbol, or undefined if an error has been reported. */
type Result = bigint | string | undefined;

/** A named value, which is evaluated on first use. */
interface ValueSymbol extends Named {
  readonly scope: Scope;
  /** Absent for an enumerator with an implicit value: `previous` plus one, or zero for the first. */
  expression?: Value;
  readonly previous?: ValueSymbol;
  /** The members of the enclosing enum, which shadow all other names. */
  readonly siblings?: Members;
  /** True if a `%#define` line defines the symbol. */
  readonly isFromC?: boolean;
  state?: "evaluating" | "done";
  result?: Result;
}

export type Members = ReadonlyMap<string, ValueSymbol>;

/** The name-resolution context of an expression. */
type Context = Pick<ValueSymbol, "scope" | "siblings">;

export type Range = readonly [min: number, max: number];

/** The table of named values: constants, enumerators, RPC numbers and `%#define` lines. */
export class Values {
  private readonly diagnostics: Diagnostics;
  private readonly skipped: ReadonlySet<string>;
  /** Constants and enumerators. */
  private readonly declared = new SymbolTable<ValueSymbol>();
  /** The numbers of programs, versions and procedures. */
  private readonly numbers = new SymbolTable<ValueSymbol>();
  private readonly cDefines = new SymbolTable<ValueSymbol>();
  private readonly cMacros: Macros;
  private readonly constants: ValueSymbol[] = [];
  private readonly usedCDefines = new Map<string, ValueSymbol>();
  /** Caches, for the evaluated symbols of one name, a symbol whose value differs from the first symbol's. */
  private readonly conflicts = new Map<readonly ValueSymbol[], ValueSymbol | undefined>();

  constructor(skipped: ReadonlySet<string>, diagnostics: Diagnostics) {
    this.skipped = skipped;
    this.diagnostics = diagnostics;
    this.cMacros = new Macros(diagnostics);
  }

  declareConstant({ name, doc }: Named, expression: Value, scope: Scope): void {
    const symbol = { name, doc, expression, scope };
    this.declared.add(scope, name.text, symbol);
    this.constants.push(symbol);
  }

  declareEnum(body: EnumBody, enumName: string | undefined, scope: Scope): Members {
    const siblings = new Map<string, ValueSymbol>();
    let previous: ValueSymbol | undefined;
    for (const { name, doc, value } of body.members) {
      previous = { name, doc, scope, expression: value, previous, siblings };
      if (!siblings.has(name.text)) siblings.set(name.text, previous);
      this.declared.add(scope, name.text, previous);
      if (enumName) this.declared.add(scope, `${enumName}::${name.text}`, previous);
    }
    return siblings;
  }

  declareNumber({ name, number }: Numbered, scope: Scope): void {
    this.numbers.add(scope, name.text, { name, expression: number, scope });
  }

  /** Must be called after all other declarations, because they shadow a `%#define` of the same name. */
  declareCDefines(defines: readonly CDefine[]): void {
    const needed = defines.filter(
      ({ name }) => !this.declared.findInAnyScope(name.text) && !this.numbers.findInAnyScope(name.text),
    );
    for (const { name, body } of needed) {
      if (body.length > 0)
        this.cDefines.add([], name.text, { name, expression: body, scope: [], isFromC: true });
    }
    // C substitutes macros textually: after `#define A 1+2`, `A*2` is 5.
    for (const { name, body } of needed) {
      const isExpandable =
        this.cDefines.findInAnyScope(name.text)?.length === 1 && !body.some(({ text }) => text === "##");
      if (isExpandable && body.length > 0)
        this.cMacros.defineMacro(name, body.with(0, { ...body[0], hasLeadingSpace: true }));
    }
  }

  /**
   * Evaluates `expression`. Reports an error and returns undefined unless the result is an integer in
   * `range`.
   */
  evaluateInteger(expression: Value, context: Context, label: string, range: Range): number | undefined {
    const [name] = expression;
    return this.resolveInteger({ ...context, name, expression }, label, range);
  }

  /**
   * Evaluates `symbol`. Reports an error and returns undefined unless the result is an integer from `min` to
   * `max`.
   */
  resolveInteger(symbol: ValueSymbol, label: string, [min, max]: Range): number | undefined {
    const result = this.resolveSymbol(symbol);
    if (result === undefined) return undefined;
    if (typeof result === "bigint" && result >= min && result <= max) return Number(result);
    const found = typeof result === "string" ? "a string" : result;
    this.diagnostics.report(
      symbol.expression?.[0] ?? symbol.name,
      `${label} must be from ${min} to ${max}, not ${found}`,
    );
    return undefined;
  }

  /**
   * Builds the schema's constants. Must be called last, because the result includes each `%#define` that was
   * used.
   */
  buildConstants(): Constant[] {
    const firstDefinitions = new SymbolTable<ValueSymbol>();
    const distinct = this.constants.filter((symbol) => {
      const { scope, name } = symbol;
      const [first] = firstDefinitions.findInScope(scope, name.text) ?? [];
      const result = this.resolveSymbol(symbol);
      if (!first) firstDefinitions.add(scope, name.text, symbol);
      else if (result !== undefined && first.result !== undefined && result !== first.result) {
        const hint = `the first definition is at ${formatLocation(first.name)}`;
        this.diagnostics.report(name, `constant '${name.text}' is redefined with a different value`, hint);
      }
      return !first;
    });
    const scoped = [...this.usedCDefines.values(), ...distinct].map(
      (symbol) => [{ ...toDeclaration(symbol), value: symbol.result ?? 0n }, symbol.scope] as const,
    );
    new UniqueNames().assignNames(scoped);
    return scoped.map(([constant]) => constant);
  }

  /**
   * Evaluates `root` after its dependencies. Uses an explicit stack, because a dependency chain has no length
   * limit.
   */
  private resolveSymbol(root: ValueSymbol): Result {
    const stack = [root];
    for (let symbol = stack.at(-1); symbol; symbol = stack.at(-1)) {
      if (symbol.state) {
        if (symbol.state === "evaluating") symbol.result = this.computeValue(symbol);
        symbol.state = "done";
        stack.pop();
        continue;
      }
      symbol.state = "evaluating";
      for (const needed of this.getDependencies(symbol)) if (!needed.state) stack.push(needed);
    }
    return root.result;
  }

  private getDependencies(symbol: ValueSymbol): ValueSymbol[] {
    if (!symbol.expression) return symbol.previous ? [symbol.previous] : [];
    const { text } = symbol.name;
    if (symbol.isFromC) {
      if (!this.usedCDefines.has(text)) this.usedCDefines.set(text, symbol);
      symbol.expression = this.cMacros.expandTokens(symbol.expression);
    }
    return symbol.expression.filter(isName).flatMap((name) => {
      const candidates = this.findSymbols(name.text, symbol) ?? [];
      return this.conflicts.has(candidates) ? [] : candidates;
    });
  }

  private findSymbols(name: string, { scope, siblings }: Context): readonly ValueSymbol[] | undefined {
    const sibling = siblings?.get(name);
    return (
      (sibling && [sibling]) ??
      this.declared.findVisible(scope, name) ??
      this.numbers.findVisible(scope, name) ??
      this.cDefines.findVisible(scope, name) ??
      (BUILT_IN_VALUES.has(name) ? undefined : this.declared.findInAnyScope(name))
    );
  }

  private computeValue(symbol: ValueSymbol): Result {
    const { expression, previous } = symbol;
    if (!expression) {
      const before = previous ? this.readResult(previous, symbol.name) : -1n;
      return typeof before === "bigint" ? before + 1n : undefined;
    }
    const [first] = expression;
    if (expression.length === 1 && isName(first)) return this.resolveName(first, symbol);
    if (expression.length === 1 && first.type === "string") {
      if (!first.text.includes("\ufffd")) return parseString(first.text);
      this.diagnostics.report(
        first,
        "string literal is not valid UTF-8",
        "save the file as UTF-8, or use \\xNN escapes",
      );
      return undefined;
    }
    const resolveIntegerName = (name: Token): bigint | undefined => {
      const result = this.resolveName(name, symbol);
      if (typeof result !== "string") return result;
      this.diagnostics.report(name, `'${name.text}' is a string, not an integer`);
      return undefined;
    };
    return evaluateExpression(expression, resolveIntegerName, this.diagnostics);
  }

  private resolveName(name: Token, context: Context): Result {
    const candidates = this.findSymbols(name.text, context);
    if (!candidates)
      return BUILT_IN_VALUES.get(name.text.replace(/^::/, "")) ?? this.reportUnknownConstant(name, context);
    const [first] = candidates;
    const result = this.readResult(first, name);
    if (result === undefined) return undefined;
    if (!this.conflicts.has(candidates)) {
      this.conflicts.set(
        candidates,
        candidates.find((other) => (other.result ?? result) !== result),
      );
    }
    const conflicting = this.conflicts.get(candidates);
    if (!conflicting) return result;
    const [one, other] = [first, conflicting].map(
      (symbol) => `${symbol.result} at ${formatLocation(symbol.name)}`,
    );
    this.diagnostics.report(
      name,
      `'${name.text}' is ambiguous`,
      `the candidate values are ${one} and ${other}`,
    );
    return undefined;
  }

  private readResult(symbol: ValueSymbol, use: Token): Result {
    if (symbol.state === "done") return symbol.result;
    const hint =
      symbol.expression &&
      `the definition is ${formatTokens(symbol.expression)} at ${formatLocation(symbol.name)}`;
    this.diagnostics.report(use, `the value of '${symbol.name.text}' depends on itself`, hint);
    return undefined;
  }

  private reportUnknownConstant(name: Token, { siblings }: Context): undefined {
    if (this.skipped.has(name.text)) return;
    const known = [...(siblings?.keys() ?? []), ...this.declared.getNames(), ...this.numbers.getNames()];
    reportUnknownName("constant", name, known, this.diagnostics);
  }
}

/** Whether the token is a qualified or unqualified identifier. */
export function isName({ type }: Token): boolean {
  return type === "name" || type === "qualified";
}
