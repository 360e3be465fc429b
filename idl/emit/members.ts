// Helpers shared by the encode and decode emitters: struct members, and groups of fixed-size members.

import type { Arm, Field, Type } from "../schema.ts";
import { toStruct } from "../schema.ts";
import type { Cases } from "./cases.ts";
import { toScalar } from "./layout.ts";
import type { Module } from "./module.ts";
import { type Lines, quoteString } from "./text.ts";

/** The path segment that represents the current index of a generated array loop. */
export const INDEX = "[]";

/** A part of the value that a generated routine encodes or decodes. */
export interface Member {
  readonly type: Type;
  /** The property names from the routine's value, or from `INDEX`, to this member. */
  readonly path: readonly string[];
  /** An expression for a bound that is known only at run time. It replaces the bound of `type`. */
  readonly bound?: string;
}

export function createMember(module: Module, field: Field, parent?: Member): Member {
  return { type: field.type, path: [...(parent?.path ?? []), module.names.getName(field)] };
}

/** Returns the members of `parent`, an inlined struct. */
export function getChildMembers(module: Module, parent: Member): Member[] {
  return (toStruct(parent.type)?.fields ?? []).map((field) => createMember(module, field, parent));
}

/** Returns the scalars of a flat `member`, in wire order. */
export function getScalarMembers(module: Module, member: Member): Member[] {
  return toScalar(member.type)
    ? [member]
    : getChildMembers(module, member).flatMap((child) => getScalarMembers(module, child));
}

/** Emits the expression for the member's segment of `XdrError.path`. */
export function emitPathStep({ path }: Member): string | undefined {
  if (path.length === 0) return undefined;
  if (path[0] !== INDEX) return quoteString(path.join("."));
  return path.length === 1 ? "i" : `\`[\${i}].${path.slice(1).join(".")}\``;
}

/** Returns the base name of the generated variable for a member. */
export function getVariableName({ path }: Member): string {
  return path.map((name) => (name === INDEX ? "item" : name)).join("_") || "value";
}

/** Groups consecutive flat members into arrays that share one bounds check. Other members are not grouped. */
export function groupFlatMembers<M extends Member>(module: Module, members: readonly M[]): (M | M[])[] {
  const groups: (M | M[])[] = [];
  for (const member of members) {
    const last = groups.at(-1);
    if (!module.layout.isFlat(member.type)) groups.push(member);
    else if (Array.isArray(last)) last.push(member);
    else groups.push([member]);
  }
  return groups;
}

export function getTotalBytes(module: Module, members: readonly Member[]): number {
  return members.reduce((sum, member) => sum + module.layout.getMinBytes(member.type), 0);
}

/** A buffer position in generated code: the variable `base` plus a constant byte `offset`. */
export class Position {
  readonly base: string;
  readonly offset: number;

  constructor(base: string, offset = 0) {
    this.base = base;
    this.offset = offset;
  }

  addOffset(byteCount: number): Position {
    return new Position(this.base, this.offset + byteCount);
  }

  toString(): string {
    return this.offset === 0 ? this.base : `${this.base} + ${this.offset}`;
  }
}

/** Emits the increment of `p`. Unlike `+=`, `| 0` needs no overflow check, so V8 can unroll the loop. */
export function emitAdvance(byteCount: number): string {
  return `p = (p + ${byteCount}) | 0`;
}

/** Declares a local `view` if `body` uses it. Without the local, V8 reloads the property after each store. */
export function declareView(owner: "w" | "r", body: Lines, view = "view"): Lines {
  const use = new RegExp(`\\b${view}\\.[gs]et(?:Int|Uint|Float)\\d+\\(`);
  return body.some((line) => use.test(line)) ? [`const ${view} = ${owner}.view;`] : [];
}

/** Emits the `case` labels of `arm`, or `default:` if `arm` is undefined, followed by `body`. */
export function emitCase(cases: Cases, arm: Arm | undefined, body: Lines): Lines {
  const labels = arm?.labels.map((label) => ({
    head: `case ${cases.formatLabel(label)}:`,
    name: label.name,
  }));
  const needsBlock = body.some((line) => line.startsWith("const "));
  const heads = (labels ?? [{ head: "default:", name: undefined }]).map(({ head, name }, index, all) => {
    return `${head}${needsBlock && index === all.length - 1 ? " {" : ""}${name ? ` // ${name}` : ""}`;
  });
  return [...heads, ...body.map((line) => `  ${line}`), ...(needsBlock ? ["}"] : [])];
}
