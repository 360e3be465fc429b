// Emits the public declarations: constants, enums and TypeScript types.
import type { Arm, Declared, Enum, Field, Struct, Type, TypeDefinition, Union } from "../schema.ts";
import { type Cases, getCases } from "./cases.ts";
import { isNullable, toListElement } from "./layout.ts";
import type { Module } from "./module.ts";
import { formatBlock, formatJsdoc, indentLines, type Lines, quoteString } from "./text.ts";

/** Emits the TypeScript type for values of `type`. */
export function emitType(module: Module, type: Type): string {
  switch (type.kind) {
    case "int":
    case "float":
    case "double":
      return "number";
    case "hyper":
      return "bigint";
    case "bool":
      return "boolean";
    case "string":
      return "string";
    case "opaque":
    case "quadruple":
      return module.getGlobalReference("Uint8Array");
    case "array": {
      const element = emitType(module, type.element);
      return element.endsWith("| null") ? `(${element})[]` : `${element}[]`;
    }
    case "optional": {
      const element = emitType(module, type.element);
      if (toListElement(type)) return element;
      return isNullable(type.element) ? `{ value: ${element} } | null` : `${element} | null`;
    }
    case "named": {
      const { definition } = type;
      return module.names.getName(definition) + (definition.kind === "struct" && definition.link ? "[]" : "");
    }
  }
}

/** Emits the TypeScript type of the discriminant in a union's default arm. */
export function emitDefaultTagType(module: Module, cases: Cases): string {
  if (!cases.defaultArm?.closedEnum) return "number";
  const all = module.names.getName(cases.defaultArm.closedEnum);
  const used = cases.labelled.flatMap((arm) => arm.labels.map(cases.formatLabel));
  return used.length === 0 ? all : `${module.getGlobalReference("Exclude")}<${all}, ${used.join(" | ")}>`;
}

export function declareConstant(module: Module, constant: Declared, value: bigint | string): Lines {
  const isBig = typeof value === "bigint" && (value > 2n ** 53n || value < -(2n ** 53n));
  const literal = typeof value === "string" ? quoteString(value) : `${value}${isBig ? "n" : ""}`;
  const declare = module.hasCode ? "" : "declare ";
  return [
    ...formatJsdoc(constant.doc),
    `export ${declare}const ${module.names.getName(constant)} = ${literal};`,
  ];
}

/** Emits the exports of `definition`, except its codecs. */
export function declareType(module: Module, definition: TypeDefinition): Lines {
  if (definition.kind === "enum") return declareEnum(module, definition);
  if (!module.hasTypes) return [];
  const name = module.names.getName(definition);
  switch (definition.kind) {
    case "struct":
      return declareStruct(module, definition);
    case "union":
      return declareUnion(module, definition);
    case "typedef":
      return [...formatJsdoc(definition.doc), `export type ${name} = ${emitType(module, definition.type)};`];
    case "extern":
      return [`export type { ${module.importName(definition.module, definition.name, true, name)} };`];
  }
}

function declareEnum(module: Module, definition: Enum): Lines {
  const name = module.names.getName(definition);
  const members = definition.members.flatMap((member) => {
    const entry = `${module.names.getName(member)}: ${member.value}`;
    return [...formatJsdoc(member.doc), module.hasCode ? `${entry},` : `readonly ${entry};`];
  });
  const object = module.hasCode
    ? formatBlock(`export const ${name} =`, members, `${module.emitIfTyped(" as const")};`)
    : formatBlock(`export declare const ${name}:`, members, ";");
  const type = definition.open ? "number" : `(typeof ${name})[keyof typeof ${name}]`;
  return [
    ...formatJsdoc(definition.doc),
    ...object,
    ...(module.hasTypes ? [`export type ${name} = ${type};`] : []),
  ];
}

function emitProperty(module: Module, field: Field): string {
  return `${module.names.getName(field)}: ${emitType(module, field.type)}`;
}

function declareStruct(module: Module, struct: Struct): Lines {
  const note =
    struct.link &&
    `An element of a linked list. The list is represented as an array, so '${struct.link.name}' is omitted.`;
  const members = struct.fields.flatMap((field) => [
    ...formatJsdoc(field.doc),
    `${emitProperty(module, field)};`,
  ]);
  return [
    ...formatJsdoc([struct.doc, note].filter(Boolean).join("\n\n")),
    ...formatBlock(
      `export interface ${module.names.getName(struct)}`,
      members.length ? members : ["[key: string]: never;"],
    ),
  ];
}

function declareUnion(module: Module, union: Union): Lines {
  const cases = getCases(union);
  const fields = union.arms.flatMap((arm) => (arm.field ? [module.names.getName(arm.field)] : []));
  const absent = cases.canNarrow ? [] : [...new Set(fields)];
  const emitVariant = (tag: string, { field, labels = [] }: Partial<Arm>): Lines => {
    const own = field && module.names.getName(field);
    const others = absent.filter((name) => name !== own).map((name) => `${name}?: undefined`);
    const head = `${module.names.getName(union.discriminant)}: ${tag}`;
    const tagDoc = labels.flatMap((label) => label.name ?? []).join(", ");
    const members = [
      ...formatJsdoc([tagDoc, union.discriminant.doc].filter(Boolean).join(": ")),
      `${head};`,
      ...(field ? [...formatJsdoc(field.doc), `${emitProperty(module, field)};`] : []),
      ...others.map((other) => `${other};`),
    ];
    if (field?.doc || union.discriminant.doc) return ["| {", ...indentLines(indentLines(members)), "  }"];
    return [`| { ${members.join(" ").slice(0, -1)} }`];
  };
  const variants = [
    ...cases.labelled.flatMap((arm) => emitVariant(arm.labels.map(cases.formatLabel).join(" | "), arm)),
    ...(cases.defaultArm ? emitVariant(emitDefaultTagType(module, cases), cases.defaultArm) : []),
  ];
  const last = variants.pop() ?? "never";
  return [
    ...formatJsdoc(union.doc),
    `export type ${module.names.getName(union)} =`,
    ...indentLines([...variants, `${last};`]),
  ];
}
