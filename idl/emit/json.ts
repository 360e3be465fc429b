// Emits JSON codecs, which compose the runtime's JSON converters.
import type { Arm, Field, Type, TypeDefinition } from "../schema.ts";
import { getCases } from "./cases.ts";
import { isNullable, toListElement, toNamedType } from "./layout.ts";
import type { Module } from "./module.ts";
import { formatBracedList, formatCall, indentLines, type Lines, quoteString } from "./text.ts";
import { emitType } from "./types.ts";

/** The types whose values are their own JSON form. */
const IDENTITY_KINDS: ReadonlySet<Type["kind"]> = new Set(["int", "bool", "string"]);

export class JsonCodecs {
  private readonly module: Module;
  /**
   * The name of the generated parameter that provides the converters, allocated so that it shadows no enum.
   */
  private readonly j: string;

  constructor(module: Module) {
    this.module = module;
    this.j = module.allocateName("j");
  }

  emitExportedCodec(definition: TypeDefinition): Lines {
    const { module, j } = this;
    const type = module.emitIfTyped(
      `: ${module.importXdr("JsonCodec")}<${emitType(module, toNamedType(definition))}>`,
    );
    const name = module.names.getJsonCodecName(definition) + type;
    if (!module.hasCode) return [`export declare const ${name};`];
    const body = this.emitBody(definition);
    const parameter = body[0].startsWith(`${j}.`) ? j : "";
    const codec = module.names.getCodecName(definition);
    const head = `export const ${name} = /* @__PURE__ */ ${module.importXdr("defineJson")}(${codec}, (${parameter}) =>`;
    return [head, ...indentLines(`${body.join("\n")});`.split("\n"))];
  }

  private emitBody(definition: TypeDefinition): Lines {
    const { j } = this;
    const { names } = this.module;
    switch (definition.kind) {
      case "typedef":
        return [this.emitConverter(definition.type)];
      case "extern":
        return [`${j}.extern(${names.getCodecName(definition)})`];
      case "enum":
        return [
          formatCall(
            `${j}.enum`,
            names.getName(definition),
            definition.open ? quoteString("open") : undefined,
          ),
        ];
      case "struct": {
        const [head, tail] = definition.link ? [`${j}.array(${j}.struct(`, "))"] : [`${j}.struct(`, ")"];
        const fields = definition.fields.map(
          (field) => `${names.getName(field)}: ${this.emitConverter(field.type)}`,
        );
        return [...formatBracedList(head, fields, ","), ...this.emitToJson(definition.fields, tail)];
      }
      case "union": {
        const { formatLabel } = getCases(definition);
        const emitArm = ({ labels, field }: Arm): string => {
          const selector =
            labels.length > 0 ? `[${labels.map(formatLabel).join(", ")}]` : quoteString("default");
          return field
            ? `[${selector}, ${quoteString(names.getName(field))}, ${this.emitConverter(field.type)}],`
            : `[${selector}],`;
        };
        const tag = definition.discriminant;
        const head = `${j}.union(${quoteString(names.getName(tag))}, ${this.emitConverter(tag.type)}, [`;
        return [head, ...indentLines(definition.arms.map(emitArm)), "])"];
      }
    }
  }

  /** Emits the `createToJson` argument of a struct's converter. Its parameters may shadow any other name. */
  private emitToJson(fields: readonly Field[], tail: string): Lines {
    const isConverted = ({ type }: Field): boolean => !IDENTITY_KINDS.has(type.kind);
    const members = fields.map((field) => {
      const name = this.module.names.getName(field);
      return `${name}: ${isConverted(field) ? `c.${name}.toJson(v.${name})` : `v.${name}`}`;
    });
    const head = `(${fields.some(isConverted) ? "c" : ""}) => (${fields.length > 0 ? "v" : ""}) => (`;
    return formatBracedList(head, members, `)${tail}`);
  }

  private emitConverter(type: Type): string {
    const { j } = this;
    switch (type.kind) {
      case "named":
        return this.module.names.getJsonCodecName(type.definition);
      case "array":
        return `${j}.array(${this.emitConverter(type.element)})`;
      case "optional": {
        const element = this.emitConverter(type.element);
        if (toListElement(type)) return element;
        return `${j}.optional(${isNullable(type.element) ? `${j}.struct({ value: ${element} })` : element})`;
      }
      case "hyper":
        return `${j}.${type.signed ? "hyper" : "uhyper"}`;
      case "quadruple":
        return `${j}.opaque`;
      default:
        return `${j}.${type.kind}`;
    }
  }
}
