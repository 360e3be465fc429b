/**
 * The checked schema, which the checker produces and the emitter and tools consume. All references are
 * resolved, all expressions are evaluated, and all inline types are named.
 */

/** A location in a source file, before preprocessing. Lines and columns start at 1. */
export interface SourceLocation {
  readonly file: string;
  readonly line: number;
  readonly column: number;
}

export interface Declared {
  /**
   * The source name, which may be invalid in TypeScript. The name is unique among its siblings: the checker
   * names inline types, and resolves collisions between namespaces and between versions.
   */
  readonly name: string;
  readonly location: SourceLocation;
  /** The source's comment, without its delimiters. */
  readonly doc?: string;
}

/** The location of a built-in struct such as `netbuf`. */
export const BUILT_IN_LOCATION: SourceLocation = { file: "<built-in>", line: 1, column: 1 };

export function isFromSource({ location }: Declared): boolean {
  return location !== BUILT_IN_LOCATION;
}

/** The bound of a declaration with `<>`, which has no explicit maximum. */
export const UNBOUNDED = 0xffff_ffff;

export type Type =
  /**
   * Encoded as four bytes. `"either"` represents plain `char`, whose signedness is platform-dependent in C.
   */
  | { readonly kind: "int"; readonly bits: 8 | 16 | 32; readonly signed: boolean | "either" }
  | { readonly kind: "hyper"; readonly signed: boolean }
  | { readonly kind: "bool" | "float" | "double" | "quadruple" }
  /** `size` is the length if `fixed` is true, and otherwise the bound. */
  | { readonly kind: "opaque"; readonly fixed: boolean; readonly size: number }
  | { readonly kind: "string"; readonly size: number }
  | { readonly kind: "array"; readonly element: Type; readonly fixed: boolean; readonly size: number }
  | { readonly kind: "optional"; readonly element: Type }
  | { readonly kind: "named"; readonly definition: TypeDefinition };

export interface Field extends Declared {
  readonly type: Type;
  /** The value of the preceding member is the bound of this opaque. Only the built-in `netbuf` has one. */
  readonly isBoundedByPrevious?: true;
}

interface Enumerator extends Declared {
  readonly value: number;
}

export interface Enum extends Declared {
  readonly kind: "enum";
  readonly members: readonly Enumerator[];
  /** True if the codec accepts values that no enumerator declares. */
  readonly open: boolean;
}

export interface Struct extends Declared {
  readonly kind: "struct";
  /** The struct's fields, excluding `link`. */
  readonly fields: readonly Field[];
  /**
   * The next pointer, if the struct is a linked-list element: an optional last member that is the only
   * self-reference.
   */
  readonly link?: Field;
}

export interface Label {
  /** The case value. A bool discriminant uses 0 and 1. */
  readonly value: number;
  /** The constant's name, if the source label is an identifier. */
  readonly name?: string;
}

export interface Arm {
  /** Empty for the default arm, which comes last. */
  readonly labels: readonly Label[];
  /** Absent if the result type is `void`. */
  readonly field?: Field;
}

export interface Union extends Declared {
  readonly kind: "union";
  /** The discriminant, whose type resolves to an int, a bool or an enum. */
  readonly discriminant: Field;
  readonly arms: readonly Arm[];
}

/** A type alias. A string type marked `bytes` in a `.svc` file is represented as a variable-length opaque. */
export interface Typedef extends Declared {
  readonly kind: "typedef";
  readonly type: Type;
}

/** A type with a hand-written codec: `module` exports the type `name` and the codec `xdr_<name>`. */
interface Extern extends Declared {
  readonly kind: "extern";
  /** A package specifier from the `.svc` file, or a file path relative to the working directory. */
  readonly module: string;
}

export type TypeDefinition = Enum | Struct | Union | Typedef | Extern;

export interface Constant extends Declared {
  readonly value: bigint | string;
}

export interface Parameter {
  readonly name?: string;
  readonly type: Type;
}

export interface Procedure extends Declared {
  readonly number: number;
  /** Empty if the parameter list is `void`. */
  readonly parameters: readonly Parameter[];
  /** Absent if the result type is `void`. */
  readonly result?: Type;
  readonly oneway: boolean;
  readonly idempotent: boolean;
  readonly nosignal: boolean;
}

export interface Version extends Declared {
  readonly number: number;
  readonly procedures: readonly Procedure[];
}

export interface Program extends Declared {
  readonly number: number;
  /** The ICS channel that the `.svc` file assigns to the program. */
  readonly channel?: number;
  readonly versions: readonly Version[];
}

/**
 * A checked schema. Each list is in source order. `types` includes a built-in struct such as `netbuf` only if
 * used.
 */
export interface Schema {
  readonly constants: readonly Constant[];
  readonly types: readonly TypeDefinition[];
  readonly programs: readonly Program[];
}

/** Resolves typedefs until the result is not a typedef. */
export function resolveTypedefs(type: Type): Type {
  let current = type;
  while (current.kind === "named" && current.definition.kind === "typedef") current = current.definition.type;
  return current;
}

/** Returns the struct that `type` resolves to, or undefined for any other type. */
export function toStruct(type: Type): Struct | undefined {
  const actual = resolveTypedefs(type);
  return actual.kind === "named" && actual.definition.kind === "struct" ? actual.definition : undefined;
}

/** Returns the minimum and maximum values of an integer type. */
export function getIntegerRange({ bits, signed }: Extract<Type, { kind: "int" }>): [number, number] {
  return [signed ? -(2 ** (bits - 1)) : 0, signed === true ? 2 ** (bits - 1) - 1 : 2 ** bits - 1];
}
