import * as xdr from "@stellar/js-xdr";
import type { Field, Schema, Type, TypeDefinition, Union } from "../../idl/schema.ts";
import { resolveTypedefs } from "../../idl/schema.ts";
import type { Codec } from "./implementation.ts";

type JsXdrType = xdr.XdrType<unknown>;

/** js-xdr processes linked lists recursively, and the linked-list workload exceeds its default `maxDepth`. */
const OPTIONS = { maxDepth: 2000 };

const typeCache = new Map<TypeDefinition, JsXdrType>();

/** Composes js-xdr type builders as a code generator would, using `lazy` only for recursive references. */
export function createCodec(schema: Schema, type: string): Codec {
  const [root] = schema.types.filter(({ name }) => name === type).map(getNamedType);
  return { encode: (value) => root.encode(value, OPTIONS), decode: (bytes) => root.decode(bytes, OPTIONS) };
}

function getNamedType(definition: TypeDefinition): JsXdrType {
  const cached = typeCache.get(definition);
  if (cached) return cached;
  typeCache.set(
    definition,
    xdr.lazy(() => result),
  );
  const result: JsXdrType = buildDefinition(definition);
  typeCache.set(definition, result);
  return result;
}

function buildDefinition(definition: TypeDefinition): JsXdrType {
  switch (definition.kind) {
    case "typedef":
      return buildType(definition.type);
    case "enum": {
      // js-xdr rejects two enumerators with the same value.
      const members = new Map(definition.members.map(({ name, value }) => [value, [name, value] as const]));
      return xdr.enumType(definition.name, Object.fromEntries(members.values()));
    }
    case "struct": {
      const fields = definition.link ? [...definition.fields, definition.link] : definition.fields;
      return xdr.struct(
        definition.name,
        Object.fromEntries(fields.map(({ name, type }) => [name, buildType(type)])),
      );
    }
    case "union":
      return buildUnion(definition);
    case "extern":
      throw new Error(`js-xdr has no codec for extern type ${definition.name}`);
  }
}

function buildUnion({ name, discriminant, arms }: Union): JsXdrType {
  const buildArm = (field?: Field): xdr.UnionArm =>
    field ? xdr.field(field.name, buildType(field.type)) : xdr.void();
  const isBool = resolveTypedefs(discriminant.type).kind === "bool";
  const fallback = arms.find(({ labels }) => labels.length === 0);
  return xdr.union(name, {
    switchKey: discriminant.name,
    switchOn: buildType(discriminant.type) as xdr.XdrType<number | boolean>,
    cases: arms.flatMap(({ labels, field }) =>
      labels.map(({ value }) => xdr.case(`case${value}`, isBool ? value === 1 : value, buildArm(field))),
    ),
    defaultArm: fallback && buildArm(fallback.field),
  });
}

function buildType(type: Type): JsXdrType {
  switch (type.kind) {
    case "int":
      return type.signed ? xdr.int32() : xdr.uint32();
    case "hyper":
      return type.signed ? xdr.int64() : xdr.uint64();
    case "bool":
      return xdr.bool();
    case "float":
      return xdr.float();
    case "double":
      return xdr.double();
    case "quadruple":
      return xdr.opaque(16);
    case "opaque":
      return type.fixed ? xdr.opaque(type.size) : xdr.varOpaque(type.size);
    case "string":
      return xdr.string(type.size);
    case "array":
      return (type.fixed ? xdr.fixedArray : xdr.array)(buildType(type.element), type.size);
    case "optional":
      return xdr.option(buildType(type.element));
    case "named":
      return getNamedType(type.definition);
  }
}
