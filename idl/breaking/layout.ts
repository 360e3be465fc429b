import { resolveTypedefs, type Struct, type Type, toStruct, UNBOUNDED } from "../schema.ts";
import { getMemberSite, type Site } from "./finding.ts";

/** One value in a wire sequence: a struct field, a procedure argument or an array element. */
export interface Slot {
  readonly name?: string;
  readonly type: Type;
  readonly site: Site;
}

export function getFieldSlots({ fields, link }: Struct, site: Site): Slot[] {
  return (link ? [...fields, link] : fields).map((field) => ({
    name: field.name,
    type: field.type,
    site: getMemberSite(site, field),
  }));
}

const widths = new WeakMap<Struct, number>();

/** Returns the number of values in `type` after its structs and fixed arrays are flattened. */
export function getFlatWidth(type: Type): number {
  const target = resolveTypedefs(type);
  if ("fixed" in target && target.fixed && target.size === 0) return 0;
  if (target.kind === "array" && target.fixed) return target.size * getFlatWidth(target.element);
  const struct = toStruct(target);
  if (!struct) return 1;
  const width =
    widths.get(struct) ??
    struct.fields.reduce((sum, field) => sum + getFlatWidth(field.type), struct.link ? 1 : 0);
  widths.set(struct, width);
  return width;
}

/**
 * Classifies `type` by encoding. Different families are compatible only after a struct or fixed array is
 * flattened.
 */
export function getFamily(type: Type): string {
  const target = resolveTypedefs(type);
  switch (target.kind) {
    case "int":
    case "bool":
      return "integer";
    case "string":
      return "bytes";
    case "opaque":
      return target.fixed ? "fixed-opaque" : "bytes";
    case "array":
      return target.fixed ? "fixed-array" : "choice";
    case "optional":
      return "choice";
    case "named": {
      const { kind } = target.definition;
      return kind === "enum" ? "integer" : kind === "union" ? "choice" : kind;
    }
    default:
      return target.kind;
  }
}

const INTEGER_NAMES = { 8: "char", 16: "short", 32: "int" };

/** Formats `type` for a finding's message, with typedefs resolved. */
export function formatType(type: Type): string {
  const target = resolveTypedefs(type);
  switch (target.kind) {
    case "int":
      if (target.bits === 8 && target.signed === true) return "signed char";
      return (target.signed ? "" : "unsigned ") + INTEGER_NAMES[target.bits];
    case "hyper":
      return target.signed ? "hyper" : "unsigned hyper";
    case "string":
    case "opaque":
      return target.kind + formatDimension(target);
    case "array":
      return formatElementType(target.element) + formatDimension(target);
    case "optional":
      return `${formatElementType(target.element)} *`;
    case "named":
      return `${target.definition.kind} ${target.definition.name}`;
    default:
      return target.kind;
  }
}

function formatElementType(type: Type): string {
  return type.kind === "named" ? type.definition.name : formatType(type);
}

function formatDimension({ fixed, size }: { fixed?: boolean; size: number }): string {
  return fixed ? `[${size}]` : `<${size === UNBOUNDED ? "" : size}>`;
}
