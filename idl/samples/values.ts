import { getCases } from "../emit/cases.ts";
import { toListElement, toScalar } from "../emit/layout.ts";
import type { Names } from "../emit/names.ts";
import { indentLines } from "../emit/text.ts";
import { MAX_SAMPLE_CHARS } from "../limits.ts";
import type { Enum, Field, Schema, Struct, Type, TypeDefinition, Union } from "../schema.ts";
import { computeFixedPoint, listTaggedArms } from "./finite-values.ts";

/**
 * The namespace identifier for the generated module. A namespace import prevents exports from shadowing
 * globals.
 */
export const MODULE = "api";

const MAX_SINGLE_LINE_CHARS = 60;

/** Emits a JavaScript expression for a minimal valid value of each type. */
export class SampleValues {
  private readonly names: Names;
  private readonly expressions = new Map<TypeDefinition, string>();

  constructor(schema: Schema, names: Names) {
    this.names = names;
    computeFixedPoint(schema.types, this.expressions, (definition) => {
      const expression = this.emitDefinition(definition);
      return expression && expression.length <= MAX_SAMPLE_CHARS ? expression : undefined;
    });
  }

  /** Returns undefined if the value requires an `extern` type or exceeds `MAX_SAMPLE_CHARS`. */
  getExpression(type: Type): string | undefined {
    switch (type.kind) {
      case "int":
      case "float":
      case "double":
        return "0";
      case "hyper":
        return "0n";
      case "bool":
        return "false";
      case "string":
        return '""';
      case "quadruple":
        return "new Uint8Array(16)";
      case "opaque":
        return `new Uint8Array(${type.fixed ? type.size : 0})`;
      case "optional":
        return toListElement(type) ? "[]" : "null";
      case "named":
        return this.expressions.get(type.definition);
      case "array": {
        if (!type.fixed || type.size === 0) return "[]";
        const element = this.getExpression(type.element);
        const body = element?.startsWith("{") ? `(${element})` : element;
        return body && `Array.from({ length: ${type.size} }, () => ${body})`;
      }
    }
  }

  private emitDefinition(definition: TypeDefinition): string | undefined {
    switch (definition.kind) {
      case "typedef":
        return this.getExpression(definition.type);
      case "enum":
        return this.emitEnumerator(definition, definition.members[0].value);
      case "struct":
        return this.emitStruct(definition);
      case "union":
        return this.emitUnion(definition);
      case "extern":
        return undefined;
    }
  }

  private emitEnumerator(owner: Enum, value: number): string {
    const member = owner.members.find((each) => each.value === value);
    return member ? `${MODULE}.${this.names.getName(owner)}.${this.names.getName(member)}` : String(value);
  }

  private emitStruct({ fields, link }: Struct): string | undefined {
    const object = this.emitObject([], fields);
    return object && link ? `[${object}]` : object;
  }

  private emitUnion(union: Union): string | undefined {
    const { formatLabel } = getCases(union);
    const tag = toScalar(union.discriminant.type);
    for (const { tag: value, field } of listTaggedArms(union)) {
      const label = tag?.kind === "enum" ? this.emitEnumerator(tag, value) : formatLabel({ value });
      const object = this.emitObject(
        [`${this.names.getName(union.discriminant)}: ${label}`],
        field ? [field] : [],
      );
      if (object) return object;
    }
    return undefined;
  }

  private emitObject(first: readonly string[], fields: readonly Field[]): string | undefined {
    const properties = [...first];
    for (const field of fields) {
      const value = this.getExpression(field.type);
      if (!value) return undefined;
      properties.push(`${this.names.getName(field)}: ${value}`);
    }
    const line = properties.join(", ");
    if (line.length <= MAX_SINGLE_LINE_CHARS) return line ? `{ ${line} }` : "{}";
    return ["{", ...indentLines(properties.flatMap((property) => `${property},`.split("\n"))), "}"].join(
      "\n",
    );
  }
}
