import type { Schema } from "../schema.ts";
import { Layout } from "./layout.ts";
import { assignSchemaNames, type Names, RESERVED, Scope } from "./names.ts";
import { formatBracedList, quoteString } from "./text.ts";

export type Language = "ts" | "js" | "dts";

const XDR = "ics-rpc/xdr";
const STUBS = "ics-rpc/stubs";

/** Matches the identifiers that generated routines use internally. A field variable must not shadow them. */
const INTERNAL_NAMES =
  /^(?:[wrvin]|p\d*|view\d*|step|error|items|within_*|Array|(?:write|read|make|is|xdr)_.*)$/;

/** Allocates the local variable names of one generated routine. */
export class Locals {
  private readonly scope = new Scope();
  private positionCount = 0;

  /**
   * Allocates a variable for field `name`. Schema names cannot contain `$`, so that prefix avoids shadowing.
   */
  allocateFieldVariable(name: string): string {
    return this.scope.allocateName(RESERVED.has(name) || INTERNAL_NAMES.test(name) ? `$${name}` : name);
  }

  /** Allocates a variable for a buffer position: `p`, `p2`, `p3`, ... */
  allocatePositionVariable(): string {
    return ++this.positionCount === 1 ? "p" : `p${this.positionCount}`;
  }
}

/** The state of the module being generated: its language, identifiers and imports. */
export class Module {
  readonly language: Language;
  readonly names: Names;
  readonly layout: Layout;
  private readonly privateNames = new Set<string>();
  private readonly imports = new Map<string, Map<string, { local: string; isType: boolean }>>();

  constructor(schema: Schema, language: Language) {
    this.language = language;
    this.names = assignSchemaNames(schema);
    this.layout = new Layout(schema.types);
  }

  get hasTypes(): boolean {
    return this.language !== "js";
  }

  get hasCode(): boolean {
    return this.language !== "dts";
  }

  /** Returns `text` if the output language has type annotations, or else an empty string. */
  emitIfTyped(text: string): string {
    return this.hasTypes ? text : "";
  }

  /**
   * Allocates a module-private top-level identifier. Appends `_` to `name` until it collides with no other
   * name.
   */
  allocateName(name: string): string {
    let candidate = name;
    while (this.names.hasExport(candidate) || this.privateNames.has(candidate)) candidate += "_";
    this.privateNames.add(candidate);
    return candidate;
  }

  /** Returns an expression for global `name`, qualified with `globalThis` if an export shadows the global. */
  getGlobalReference(name: string): string {
    return this.names.hasExport(name) ? `globalThis.${name}` : name;
  }

  /** Imports `name` from `ics-rpc/xdr`, and returns the local identifier. */
  importXdr(name: string): string {
    return this.importName(XDR, name, /^[A-Z]/.test(name));
  }

  /** Imports `name` from `ics-rpc/stubs`, and returns the local identifier. */
  importStubs(name: string): string {
    return this.importName(STUBS, name, /^[A-Z]/.test(name));
  }

  /**
   * Imports `name` from `specifier` as `local`, or under an allocated identifier. Returns the local
   * identifier.
   */
  importName(specifier: string, name: string, isType: boolean, local?: string): string {
    const names = this.imports.getOrInsertComputed(specifier, () => new Map());
    return names.getOrInsertComputed(name, () => ({ local: local ?? this.allocateName(name), isType })).local;
  }

  emitImports(resolve: (specifier: string) => string): string[] {
    const sortEntries = <T>(map: Map<string, T>): [string, T][] =>
      [...map].sort(([a], [b]) => (a < b ? -1 : 1));
    return sortEntries(this.imports).flatMap(([specifier, names]) => {
      const used = sortEntries(names).filter(([, { isType }]) => this.hasTypes || !isType);
      const isTypeOnly = used.every(([, { isType }]) => isType);
      const items = used.map(([name, { local, isType }]) => {
        return `${isType && !isTypeOnly ? "type " : ""}${name}${local === name ? "" : ` as ${local}`}`;
      });
      const head = isTypeOnly ? "import type " : "import ";
      return items.length === 0
        ? []
        : formatBracedList(head, items, ` from ${quoteString(resolve(specifier))};`);
    });
  }
}
