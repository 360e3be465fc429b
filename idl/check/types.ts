import { type Diagnostics, formatLocation } from "../diagnostics.ts";
import { parseString } from "../literals.ts";
import { resolveSpecifier } from "../module-path.ts";
import type { Body, Declaration, Inline, Named, Usage } from "../parse/syntax.ts";
import type { Token } from "../parse/token.ts";
import type { CDefine } from "../preprocess/preprocess.ts";
import {
  type Enum,
  type Field,
  type Struct,
  type Type,
  type TypeDefinition,
  type Typedef,
  UNBOUNDED,
  type Union,
} from "../schema.ts";
import { BUILT_IN_STRUCTS, BUILT_IN_TYPES } from "./built-ins.ts";
import {
  createDuplicateCheck,
  type Draft,
  isSameSyntax,
  reportUnknownName,
  type Scope,
  SymbolTable,
  toDeclaration,
  UniqueNames,
} from "./names.ts";
import type { Members, Range, Values } from "./values.ts";

/** The placeholder for a type whose error has been reported. */
export const INVALID: Type = { kind: "int", bits: 32, signed: true };

/** C accepts a signed or an unsigned value for an enumerator or label, because the encoding is the same. */
export const ANY_32_BITS: Range = [-0x8000_0000, 0xffff_ffff];

/** A type definition and the syntax node that declares it. */
export interface TypeSymbol {
  readonly definition: Draft<TypeDefinition>;
  readonly at: Token;
  readonly scope: Scope;
  /** Absent for an extern type. */
  readonly syntax?: Body | Declaration;
  members?: Members;
}

/**
 * The table of type definitions. All types are declared before any is resolved, which allows forward
 * references.
 */
export class Types {
  /** The symbol of each definition, in source order. */
  readonly symbols = new Map<TypeDefinition, TypeSymbol>();
  private readonly table = new SymbolTable<TypeSymbol>();
  private readonly inline = new Map<Inline, TypeSymbol>();
  /** The anonymous inline types. A parent always precedes its members. */
  private readonly anonymous = new Map<TypeSymbol, { parent: { name: string }; member: string }>();
  private readonly builtIns = new Map<string, Struct>();
  /** Maps type name `T` to the token `U` of each `%#define xdr_T xdr_U`. */
  private readonly cAliases = new Map<string, Token[]>();
  private readonly names = new UniqueNames();
  private readonly values: Values;
  private readonly skipped: ReadonlySet<string>;
  private readonly diagnostics: Diagnostics;

  constructor(values: Values, skipped: ReadonlySet<string>, diagnostics: Diagnostics) {
    this.values = values;
    this.skipped = skipped;
    this.diagnostics = diagnostics;
  }

  /** The schema's type definitions, with the used built-in structs first. */
  get definitions(): TypeDefinition[] {
    return [...this.builtIns.values(), ...this.symbols.keys()];
  }

  /** Must be called before `declareType`, because an extern type replaces a definition of the same name. */
  declareExtern(node: Named, module: Token, scope: Scope): void {
    const specifier = resolveSpecifier(module.file, parseString(module.text));
    const definition = { ...toDeclaration(node), kind: "extern", module: specifier } as const;
    const [first] = this.table.findInScope(scope, node.name.text) ?? [];
    if (!first) this.addSymbol({ definition, at: node.name, scope }, true);
    else if (first.definition.kind !== "extern" || first.definition.module !== definition.module) {
      this.reportRedefinition(node.name, first);
    }
  }

  declareType(node: Declaration, scope: Scope): void {
    const { specifier, name, shape } = node;
    if (shape === "plain" && specifier.kind === "inline" && (specifier.tag ?? name).text === name.text) {
      this.declareNamed(node, specifier.body, scope);
    } else if (shape !== "plain" || specifier.kind !== "reference" || specifier.name.text !== name.text) {
      this.declareNamed(node, node, scope);
    }
  }

  /** Declares the inline type of a member or parameter. Does nothing for other specifiers. */
  declareInline({ specifier }: Usage, parent: { name: string }, member: string, scope: Scope): void {
    if (specifier.kind !== "inline") return;
    const { tag, body, start } = specifier;
    if (tag) {
      this.inline.set(specifier, this.declareNamed({ name: tag }, body, scope));
      return;
    }
    const symbol = {
      definition: createEmptyDefinition({ name: start }, body),
      at: start,
      scope,
      syntax: body,
    };
    this.inline.set(specifier, symbol);
    this.anonymous.set(symbol, { parent, member });
    this.addSymbol(symbol, false);
  }

  /** Records each `%#define xdr_T xdr_U`, which encodes type `T` with the routine of type `U`. */
  declareCAliases(defines: readonly CDefine[]): void {
    for (const { name, body } of defines) {
      const [routine] = body;
      if (body.length !== 1 || !name.text.startsWith("xdr_") || !routine.text.startsWith("xdr_")) continue;
      this.cAliases.getOrInsert(name.text.slice(4), []).push({ ...routine, text: routine.text.slice(4) });
    }
  }

  /**
   * Assigns the final name and resolves the members of every declared type. Union labels are resolved later.
   */
  defineTypes(): void {
    const named = [...this.symbols.values()].filter((symbol) => !this.anonymous.has(symbol));
    this.names.assignNames(named.map(({ definition, scope }) => [definition, scope]));
    for (const [symbol, { parent, member }] of this.anonymous) {
      symbol.definition.name = this.names.allocateName(`${parent.name}_${member}`);
    }
    for (const symbol of this.symbols.values()) this.fillDefinition(symbol);
  }

  /** Resolves the type of a declaration or parameter. Returns `INVALID` after reporting an error. */
  resolveType({ specifier, shape, size }: Usage, scope: Scope): Type {
    const fixed = shape === "fixed";
    const label = fixed ? "a length" : "a bound";
    // C converts a bound to unsigned, so -1 and ~0 mean unbounded.
    const range: Range = [fixed ? 0 : -1, UNBOUNDED];
    const count = size ? (this.values.evaluateInteger(size, { scope }, label, range) ?? 0) >>> 0 : UNBOUNDED;
    if (specifier.kind === "reference" || specifier.kind === "inline") {
      const element =
        specifier.kind === "inline"
          ? toType(this.inline.get(specifier))
          : this.findType(specifier.name, scope);
      if (shape === "plain") return element;
      return shape === "optional"
        ? { kind: "optional", element }
        : { kind: "array", element, fixed, size: count };
    }
    const { kind, start } = specifier;
    if (kind === "opaque" && (fixed || shape === "variable")) return { kind, fixed, size: count };
    if (kind === "string" && (shape === "plain" || shape === "variable")) return { kind, size: count };
    if (shape === "optional") {
      this.diagnostics.report(
        start,
        `'${kind}' cannot be optional without a typedef`,
        `declare an alias: typedef ${kind} name<>;`,
      );
    } else if (fixed) {
      this.diagnostics.report(
        start,
        "a string cannot have a fixed length",
        "use name<N> for a bound, or opaque name[N]",
      );
    } else
      this.diagnostics.report(
        start,
        "opaque data requires a length or a bound",
        "use name[N], name<N> or name<>",
      );
    return INVALID;
  }

  /** Returns the type that `name` references in `scope`, or `INVALID` if there is none. */
  findType(name: Token, scope: Scope, isAliased = false): Type {
    const text = name.text.replace(/^::/, "");
    const visible = this.table.findVisible(scope, name.text);
    const builtIn = visible ? undefined : (BUILT_IN_TYPES.get(text) ?? this.getBuiltInStruct(text));
    if (builtIn) return builtIn;
    const [symbol, conflicting] = visible ?? this.table.findInAnyScope(name.text) ?? [];
    const aliases = symbol || isAliased ? undefined : this.cAliases.get(text);
    // `%#if` conditions are not evaluated, so an alias applies only if all its definitions are equal.
    if (aliases?.every((alias) => alias.text === aliases[0].text))
      return this.findType(aliases[0], scope, true);
    if (conflicting) {
      const [one, other] = [symbol, conflicting].map(({ scope }) => [...scope, text].join("::"));
      this.diagnostics.report(name, `type '${text}' is ambiguous`, `use ${one} or ${other}`);
    } else if (!symbol && !this.skipped.has(text)) {
      const knownNames = [...this.table.getNames(), ...BUILT_IN_TYPES.keys(), "string", "opaque", "unsigned"];
      reportUnknownName("type", name, knownNames, this.diagnostics);
    }
    return toType(symbol);
  }

  private getBuiltInStruct(name: string): Type | undefined {
    const template = BUILT_IN_STRUCTS.get(name);
    if (!template) return undefined;
    const definition = this.builtIns.get(name) ?? { ...template, name: this.names.allocateName(name) };
    this.builtIns.set(name, definition);
    return { kind: "named", definition };
  }

  private declareNamed(node: Named, syntax: Body | Declaration, scope: Scope): TypeSymbol {
    const { name } = node;
    const [first] = this.table.findInScope(scope, name.text) ?? this.findExterns(name.text);
    if (!first)
      return this.addSymbol(
        { definition: createEmptyDefinition(node, syntax), at: name, scope, syntax },
        true,
      );
    if (first.syntax && !isSameSyntax(first.syntax, syntax)) this.reportRedefinition(name, first);
    // The enumerators of an enum that an extern type replaces remain usable as constants.
    if (!first.syntax && "members" in syntax) this.values.declareEnum(syntax, name.text, scope);
    return first;
  }

  private findExterns(name: string): TypeSymbol[] {
    return this.table.findInScope([], name)?.filter(({ syntax }) => !syntax) ?? [];
  }

  private reportRedefinition(name: Token, first: TypeSymbol): void {
    const hint = `the first definition is at ${formatLocation(first.at)}`;
    this.diagnostics.report(name, `type '${name.text}' has conflicting definitions`, hint);
  }

  private addSymbol(symbol: TypeSymbol, named: boolean): TypeSymbol {
    const { definition, scope, syntax } = symbol;
    this.symbols.set(definition, symbol);
    if (named) this.table.add(scope, definition.name, symbol);
    if (!syntax) return symbol;
    if ("specifier" in syntax) this.declareInline(syntax, definition, "element", scope);
    else if (syntax.kind === "enum") {
      symbol.members = this.values.declareEnum(syntax, named ? definition.name : undefined, scope);
    } else {
      const fields =
        syntax.kind === "struct"
          ? syntax.fields
          : [syntax.discriminant, ...syntax.arms.flatMap((arm) => arm.field ?? [])];
      for (const field of fields) this.declareInline(field, definition, field.name.text, scope);
    }
    return symbol;
  }

  private fillDefinition({ definition, syntax, scope, members }: TypeSymbol): void {
    if (!syntax) return;
    const buildField = (node: Declaration): Field => ({
      ...toDeclaration(node),
      type: this.resolveType(node, scope),
    });
    const isNew = createDuplicateCheck(this.diagnostics);
    if ("specifier" in syntax) (definition as Draft<Typedef>).type = this.resolveType(syntax, scope);
    else if (syntax.kind === "enum") {
      for (const { name } of syntax.members) isNew(`enumerator '${name.text}'`, name);
      (definition as Draft<Enum>).members = [...(members?.values() ?? [])].map((member) => ({
        ...toDeclaration(member),
        value: (this.values.resolveInteger(member, "an enumerator", ANY_32_BITS) ?? 0) | 0,
      }));
    } else if (syntax.kind === "struct") {
      for (const { name } of syntax.fields) isNew(`field '${name.text}'`, name);
      (definition as Draft<Struct>).fields = syntax.fields.map(buildField);
    } else {
      const union = definition as Draft<Union>;
      const names = new UniqueNames();
      union.discriminant = buildField(syntax.discriminant);
      union.arms = syntax.arms.map(({ field: node, labels }) => {
        if (!node) return { labels: [] };
        const doc = node.doc ?? labels.at(-1)?.start.doc;
        return {
          labels: [],
          field: { ...buildField({ ...node, doc }), name: names.allocateName(node.name.text) },
        };
      });
    }
  }
}

function toType(symbol: TypeSymbol | undefined): Type {
  return symbol ? { kind: "named", definition: symbol.definition } : INVALID;
}

function createEmptyDefinition(node: Named, syntax: Body | Declaration): Draft<TypeDefinition> {
  const head = toDeclaration(node);
  if ("specifier" in syntax) return { ...head, kind: "typedef", type: INVALID };
  if (syntax.kind === "enum") return { ...head, kind: "enum", members: [], open: false };
  if (syntax.kind === "struct") return { ...head, kind: "struct", fields: [] };
  return { ...head, kind: "union", discriminant: { ...head, type: INVALID }, arms: [] };
}
