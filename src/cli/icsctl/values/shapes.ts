// The structure of a type's values, which is the same in the generated code's representation and in the JSON form.

import { assignSchemaNames, type Names } from "../../../../idl/emit/index.ts";
import {
  type Arm,
  type Field,
  resolveTypedefs,
  type Schema,
  type Struct,
  type Type,
  type TypeDefinition,
  toStruct,
  type Union,
} from "../../../../idl/schema.ts";

export type Fields = Readonly<Record<string, unknown>>;

export interface Member {
  readonly name: string;
  readonly shape: Shape;
}

interface ArmShape {
  readonly arm: Arm;
  /** Undefined for a `void` arm. */
  readonly member: Member | undefined;
}

export type Structure =
  | { readonly kind: "scalar"; readonly type: Type }
  | {
      readonly kind: "array";
      readonly element: Shape;
      readonly minLength: number;
      readonly maxLength: number;
    }
  | { readonly kind: "optional"; readonly element: Shape }
  | { readonly kind: "struct"; readonly members: readonly Member[] }
  | {
      readonly kind: "union";
      readonly union: Union;
      readonly tag: Member;
      readonly arms: readonly ArmShape[];
    };

export class Shape {
  /** The named types that a value of this shape has: each typedef, and then the definition that it resolves to. */
  readonly definitions: readonly TypeDefinition[];
  private readonly createStructure: () => Structure;
  private cachedStructure: Structure | undefined;

  constructor(definitions: readonly TypeDefinition[], createStructure: () => Structure) {
    this.definitions = definitions;
    this.createStructure = createStructure;
  }

  /** Created on first use, since types may be recursive. */
  get structure(): Structure {
    this.cachedStructure ??= this.createStructure();
    return this.cachedStructure;
  }
}

function listDefinitions(type: Type): TypeDefinition[] {
  const definitions: TypeDefinition[] = [];
  for (let current = type; current.kind === "named"; current = current.definition.type) {
    definitions.push(current.definition);
    if (current.definition.kind !== "typedef") break;
  }
  return definitions;
}

export class Shapes {
  private readonly names: Names;
  private readonly cache = new Map<Type, Shape>();

  constructor(schema: Schema) {
    this.names = assignSchemaNames(schema);
  }

  getShape(type: Type): Shape {
    return this.cache.getOrInsertComputed(type, () => {
      const actual = resolveTypedefs(type);
      const list = actual.kind === "optional" ? toStruct(actual.element) : undefined;
      if (actual.kind !== "optional" || !list?.link)
        return new Shape(listDefinitions(type), () => this.createStructure(actual));
      const definitions = [...listDefinitions(type), ...listDefinitions(actual.element)];
      return new Shape(definitions, () => this.createList(list, 0));
    });
  }

  /** Returns the shape of an argument list: a struct whose member names are the indexes. */
  createTupleShape(types: readonly Type[]): Shape {
    const members = types.map((type, index) => ({ name: String(index), shape: this.getShape(type) }));
    return new Shape([], () => ({ kind: "struct", members }));
  }

  private createMember(field: Field): Member {
    return { name: this.names.getName(field), shape: this.getShape(field.type) };
  }

  private createStruct({ fields }: Struct): Structure {
    return { kind: "struct", members: fields.map((field) => this.createMember(field)) };
  }

  private createList(struct: Struct, minLength: number): Structure {
    const element = new Shape([struct], () => this.createStruct(struct));
    return { kind: "array", element, minLength, maxLength: Infinity };
  }

  private createStructure(type: Type): Structure {
    if (type.kind === "array") {
      const minLength = type.fixed ? type.size : 0;
      return { kind: "array", element: this.getShape(type.element), minLength, maxLength: type.size };
    }
    if (type.kind === "optional") {
      const shape = this.getShape(type.element);
      const target = resolveTypedefs(type.element);
      const isBoxed = target.kind === "optional" && !toStruct(target.element)?.link;
      const box = new Shape([], () => ({ kind: "struct", members: [{ name: "value", shape }] }));
      return { kind: "optional", element: isBoxed ? box : shape };
    }
    const definition = type.kind === "named" ? type.definition : undefined;
    if (definition?.kind === "struct")
      return definition.link ? this.createList(definition, 1) : this.createStruct(definition);
    if (definition?.kind !== "union") return { kind: "scalar", type };
    const arms = definition.arms.map((arm) => ({ arm, member: arm.field && this.createMember(arm.field) }));
    return { kind: "union", union: definition, tag: this.createMember(definition.discriminant), arms };
  }
}

export function isVariableOpaque({ structure }: Shape): boolean {
  return structure.kind === "scalar" && structure.type.kind === "opaque" && !structure.type.fixed;
}

/** Returns the members of a struct or union that `value` has, or all possible members if `value` is omitted. */
export function listMembers(structure: Structure, value?: Fields): readonly Member[] {
  if (structure.kind === "struct") return structure.members;
  if (structure.kind !== "union") return [];
  const members = structure.arms.flatMap(({ member }) => member ?? []);
  return [structure.tag, ...members.filter(({ name }) => !value || Object.hasOwn(value, name))];
}

/** Returns `roots` and each shape that is nested in them. */
export function findReachableShapes(roots: readonly Shape[]): Set<Shape> {
  const shapes = new Set(roots);
  for (const { structure } of shapes) {
    if ("element" in structure) shapes.add(structure.element);
    for (const { shape } of listMembers(structure)) shapes.add(shape);
  }
  return shapes;
}
