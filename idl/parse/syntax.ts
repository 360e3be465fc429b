/** The syntax tree that grammar.ne builds. Names and expressions are unresolved. */
import type { Token } from "./token.ts";

/** The non-empty token list of a constant expression. */
export type Value = readonly Token[];

export interface Named {
  readonly name: Token;
  readonly doc?: string;
}

export interface EnumBody {
  readonly kind: "enum";
  readonly members: readonly (Named & { readonly value?: Value })[];
}

interface StructBody {
  readonly kind: "struct";
  readonly fields: readonly Declaration[];
}

interface ArmNode {
  readonly labels: readonly { readonly start: Token /** Absent for `default`. */; readonly value?: Value }[];
  readonly field?: Declaration;
}

interface UnionBody {
  readonly kind: "union";
  readonly discriminant: Declaration;
  readonly arms: readonly ArmNode[];
}

export type Body = EnumBody | StructBody | UnionBody;

export interface Inline {
  readonly kind: "inline";
  readonly start: Token;
  readonly tag?: Token;
  readonly body: Body;
}

/** A reference to a type by name. A built-in type's name may have several words, such as `unsigned int`. */
interface Reference {
  readonly kind: "reference";
  readonly start: Token;
  readonly name: Token;
}

type Specifier = Inline | Reference | { readonly kind: "string" | "opaque"; readonly start: Token };

/** A type with its declarator. */
export interface Usage {
  readonly specifier: Specifier;
  readonly shape: "plain" | "optional" | "fixed" | "variable";
  readonly size?: Value;
  readonly name?: Token;
}

export type Declaration = Usage & Named;

export interface Numbered extends Named {
  readonly number: Value;
}

export interface ProcedureNode extends Numbered {
  readonly result?: Usage;
  readonly parameters: readonly Usage[];
}

export interface VersionNode extends Numbered {
  readonly procedures: readonly ProcedureNode[];
}

export interface ProgramNode extends Numbered {
  readonly kind: "program";
  readonly versions: readonly VersionNode[];
}

export type Mark = "oneway" | "idempotent" | "nosignal";

export interface ServiceNode {
  readonly kind: "service";
  readonly name: Token;
  readonly settings: readonly (
    | { readonly kind: "channel"; readonly value: Value }
    | { readonly kind: Mark; readonly names: readonly Token[] }
  )[];
}

export type Definition =
  | (Named & { readonly kind: "const"; readonly value: Value })
  /** `struct s {...};` is represented as `typedef struct {...} s;`. Enums and unions use the same form. */
  | (Declaration & { readonly kind: "typedef" })
  | ProgramNode
  | ServiceNode
  | { readonly kind: "open" | "bytes"; readonly names: readonly Token[] }
  | (Named & { readonly kind: "extern"; readonly module: Token });

/** The result of the grammar's start rule. */
export type Item =
  | Definition
  | { readonly kind: "namespace"; readonly name: Token }
  | { readonly kind: "bool"; readonly name: Token; readonly body: EnumBody }
  | { readonly kind: "close" }
  | { readonly kind: "empty" };

/**
 * Returns the leaves of nested arrays in order. Iterative, because a left-recursive rule nests once per list
 * item.
 */
export function flattenTree(tree: unknown): unknown[] {
  const leaves: unknown[] = [];
  const pending = [tree];
  while (pending.length > 0) {
    const next = pending.pop();
    if (Array.isArray(next)) pending.push(...next);
    else if (next) leaves.push(next);
  }
  return leaves.reverse();
}

/** Joins the doc comments of `tokens` with newlines. Returns undefined if there are none. */
export function joinDocs(...tokens: { readonly doc?: string }[]): string | undefined {
  return tokens.flatMap((token) => token.doc ?? []).join("\n") || undefined;
}

/** Creates a reference to the built-in type that `words` name, with the type's canonical name. */
export function createBuiltInReference(words: Token[]): Reference {
  const [start] = words;
  const last = words[words.length - 1];
  const sign = start.text === "signed" || start.text === "unsigned" ? start.text : undefined;
  const rest = words.slice(sign ? 1 : 0).map((word) => word.text);
  const width = rest[1] === "long" ? "hyper" : (rest[0] ?? "int");
  const text = sign === "unsigned" || (sign && width === "char") ? `${sign} ${width}` : width;
  const length = last.line === start.line ? last.column + last.length - start.column : start.length;
  return { kind: "reference", start, name: { ...start, text, length } };
}
