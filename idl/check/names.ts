import { suggestName } from "../../xdr/suggest.ts";
import { type Diagnostics, formatLocation, toLocation } from "../diagnostics.ts";
import type { Named } from "../parse/syntax.ts";
import type { Token } from "../parse/token.ts";
import type { Declared } from "../schema.ts";

/** Limits the file list in a hint, so that the diagnostic does not truncate the hint. */
const MAX_HINTED_FILES = 8;

/** The namespaces that enclose a definition, outermost first. */
export type Scope = readonly string[];

/** A mutable version of schema type `T`, used while the checker builds the schema. */
export type Draft<T> = { -readonly [K in keyof T]: T[K] };

/** Symbols indexed by name in nested namespaces. One name may have several symbols in a namespace. */
export class SymbolTable<T> {
  private readonly qualified = new Map<string, T[]>();
  private readonly unqualified = new Map<string, T[]>();

  add(scope: Scope, name: string, symbol: T): void {
    this.qualified.getOrInsert([...scope, name].join("::"), []).push(symbol);
    this.unqualified.getOrInsert(name, []).push(symbol);
  }

  /** Returns the symbols for `name` that are declared directly in `scope`. */
  findInScope(scope: Scope, name: string): readonly T[] | undefined {
    return this.qualified.get([...scope, name].join("::"));
  }

  /**
   * Returns the symbols for a qualified or unqualified `name` from the innermost namespace that declares it.
   */
  findVisible(scope: Scope, name: string): readonly T[] | undefined {
    if (name.startsWith("::")) return this.qualified.get(name.slice(2));
    for (let depth = scope.length; depth > 0; depth--) {
      const found = this.findInScope(scope.slice(0, depth), name);
      if (found) return found;
    }
    return this.qualified.get(name);
  }

  /**
   * Returns the symbols for `name` in all namespaces. Files written for compilers that ignore namespaces need
   * this.
   */
  findInAnyScope(name: string): readonly T[] | undefined {
    return this.unqualified.get(name);
  }

  getNames(): Iterable<string> {
    return this.unqualified.keys();
  }
}

/** Allocates names that are unique among sibling declarations. */
export class UniqueNames {
  private readonly useCounts = new Map<string, number>();

  /** Allocates the first unused name of the sequence `name`, `name_`, `name_2`, `name_3`, ... */
  allocateName(requestedName: string): string {
    let name = requestedName;
    while (this.useCounts.has(name)) {
      const useCount = this.useCounts.get(requestedName) ?? 1;
      this.useCounts.set(requestedName, useCount + 1);
      name = `${requestedName}_${useCount > 1 ? useCount : ""}`;
    }
    this.useCounts.set(name, 1);
    return name;
  }

  /** Makes the names of `declarations` unique by mutation. Colliding names are prefixed with their scope. */
  assignNames(declarations: readonly (readonly [thing: { name: string }, scope: Scope])[]): void {
    const counts = new Map<string, number>();
    for (const [{ name }] of declarations) counts.set(name, (counts.get(name) ?? 0) + 1);
    const clashing = new Set(
      declarations.filter(([{ name }, scope]) => scope.length > 0 && counts.get(name) !== 1),
    );
    for (const entry of declarations) if (!clashing.has(entry)) this.allocateName(entry[0].name);
    for (const [declaration, scope] of clashing)
      declaration.name = this.allocateName([...scope, declaration.name].join("_"));
  }
}

/** Converts a named syntax node to the name, location and doc comment of a schema declaration. */
export function toDeclaration({ name, doc }: Named): Draft<Declared> {
  return { name: name.text, location: toLocation(name), ...(doc && { doc }) };
}

/** Returns a function that reports each repeated `key` as an error, and returns true for a new `key`. */
export function createDuplicateCheck(diagnostics: Diagnostics): (key: string, at: Token) => boolean {
  const seen = new Map<string, Token>();
  return (key, at) => {
    const first = seen.get(key);
    if (first)
      diagnostics.report(at, `duplicate ${key}`, `the first definition is at ${formatLocation(first)}`);
    else seen.set(key, at);
    return !first;
  };
}

/**
 * Reports an undefined type or constant. The hint suggests a similar name and the options that define `name`.
 */
export function reportUnknownName(
  kind: "type" | "constant",
  name: Token,
  knownNames: readonly string[],
  diagnostics: Diagnostics,
): void {
  const text = name.text.replace(/^::/, "");
  const { missingSources } = diagnostics;
  const suggestedFixes = [
    kind === "type"
      ? `pass the file that defines the type, pass -D ${text}=TYPE, or declare the type extern in a .svc file`
      : `if a C header defines the constant, pass -D ${text}=VALUE`,
  ];
  if (missingSources.length > 0) {
    const fileList = missingSources.slice(0, MAX_HINTED_FILES).join(" or ");
    const ellipsis = missingSources.length > MAX_HINTED_FILES ? " or ..." : "";
    suggestedFixes.unshift(
      `if a %#include header defines the name, pass -I with the directory of ${fileList}${ellipsis}`,
    );
  }
  const suggestion = suggestName(text, knownNames);
  const hint = name.isExpansionDisabled
    ? `macro '${text}' expands to itself`
    : `${suggestion ? `${suggestion} If not: ` : ""}${suggestedFixes.join("; or ")}`;
  diagnostics.unknownNames.add(name.text);
  diagnostics.report(name, `unknown ${kind} '${name.text}'`, hint);
}

/** Whether two syntax trees are equal, ignoring source locations, comments and tag keywords. */
export function isSameSyntax(a: object, b: object): boolean {
  const omitMetadata = (key: string, value: Partial<Token> | undefined): unknown =>
    key === "doc" || key === "start" ? undefined : (value?.text ?? value);
  return JSON.stringify(a, omitMetadata) === JSON.stringify(b, omitMetadata);
}
