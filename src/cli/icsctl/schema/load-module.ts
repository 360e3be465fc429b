import { createRequire } from "node:module";
import { resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { assignSchemaNames, emitModule } from "../../../../idl/emit/index.ts";
import { isModulePath } from "../../../../idl/module-path.ts";
import type { Schema, Type, Typedef } from "../../../../idl/schema.ts";
import type { Codec, JsonCodec } from "../../../../xdr/index.ts";
import { suggestName } from "../../../../xdr/suggest.ts";
import type { Service } from "../../../ics/common/service.ts";
import { type IdlFlags, loadIdl } from "../../common/idl-options.ts";
import { UsageError } from "../../common/run-program.ts";

/** The exports of a generated module, under their TypeScript names. */
type GeneratedModule = Readonly<Record<string, unknown>>;

/**
 * Generates the JavaScript module for `schema` and imports it from a data URL. The module uses this package's
 * built runtime. An `extern` codec's specifier resolves relative to the service file that declares it.
 */
export async function loadModule(schema: Schema): Promise<GeneratedModule> {
  const code = emitModule(schema, {
    language: "js",
    resolve: (specifier) => resolveSpecifier(specifier, schema),
  });
  // Without `sourceURL`, each line of a stack trace would quote the whole data URL.
  const namedCode = `${code}\n//# sourceURL=icsgen-output.js\n`;
  return import(`data:text/javascript;base64,${Buffer.from(namedCode).toString("base64")}`);
}

/** A data URL module has no base directory, so each import specifier must be an absolute URL. */
function resolveSpecifier(specifier: string, schema: Schema): string {
  const extern = schema.types.find((type) => type.kind === "extern" && type.module === specifier);
  const importer = extern ? resolve(extern.location.file) : import.meta.url;
  const target = isModulePath(specifier) ? resolve(specifier) : specifier;
  return pathToFileURL(createRequire(importer).resolve(target)).href;
}

/** Loads the module of `schema`, and returns a function that looks up a codec by its IDL type name. */
export async function loadCodecs(schema: Schema): Promise<(type: string) => Codec<unknown>> {
  const module = await loadModule(schema);
  const names = assignSchemaNames(schema);
  const codecs = new Map(schema.types.map((type) => [type.name, module[names.getCodecName(type)]]));
  return (type) => {
    const codec = codecs.get(type);
    if (!codec) throw new Error(`the schema has no type '${type}'`);
    return codec as Codec<unknown>;
  };
}

/** The XDR and JSON codecs of a type. */
export interface Codecs {
  readonly xdr: Codec<unknown>;
  readonly json: JsonCodec<unknown>;
}

/**
 * Like `loadCodecs`, but the lookup function accepts any type that `schema` uses, including anonymous types.
 */
export async function loadTypeCodecs(schema: Schema): Promise<(type: Type) => Codecs> {
  const location = { file: "", line: 1, column: 1 };
  const typedefs = new Map<string, Typedef>();
  for (let type of listUsedTypes(schema)) {
    for (; type.kind !== "named"; type = type.element) {
      typedefs.set(getTypeKey(type), { kind: "typedef", name: type.kind, location, type });
      if (!("element" in type)) break;
    }
  }
  const extendedSchema = { ...schema, types: [...schema.types, ...typedefs.values()], programs: [] };
  const module = await loadModule(extendedSchema);
  const names = assignSchemaNames(extendedSchema);
  return (type) => {
    const definition = type.kind === "named" ? type.definition : typedefs.get(getTypeKey(type));
    if (!definition)
      throw new Error(
        `no codec was generated for a type of kind '${type.kind}', which the schema does not use`,
      );
    return {
      xdr: module[names.getCodecName(definition)],
      json: module[names.getJsonCodecName(definition)],
    } as Codecs;
  };
}

/** Loads the module of `schema`, and returns a function that looks up the JSON codec of any type in it. */
export async function loadJsonCodecs(schema: Schema): Promise<(type: Type) => JsonCodec<unknown>> {
  const getCodecs = await loadTypeCodecs(schema);
  return (type) => getCodecs(type).json;
}

function listUsedTypes({ types, programs }: Schema): Type[] {
  const procedures = programs.flatMap(({ versions }) => versions.flatMap((version) => version.procedures));
  const members = types.flatMap((each): readonly { type: Type }[] => {
    if (each.kind === "union") return [each.discriminant, ...each.arms.flatMap((arm) => arm.field ?? [])];
    if (each.kind === "struct") return each.fields;
    return each.kind === "typedef" ? [each] : [];
  });
  return [
    ...[...members, ...procedures.flatMap(({ parameters }) => parameters)].map(({ type }) => type),
    ...procedures.flatMap(({ result }) => result ?? []),
  ];
}

/** Returns a map key that is equal for structurally equal types. */
function getTypeKey(type: Type): string {
  return JSON.stringify(type, (key, value) => (key === "definition" ? value.name : value));
}

/** Loads the module of `schema`, and returns its services, in source order. */
export async function loadServices(schema: Schema): Promise<Service[]> {
  const module = await loadModule(schema);
  const names = assignSchemaNames(schema);
  return schema.programs.flatMap(({ versions }) =>
    versions.map((version) => module[names.getName(version)] as Service),
  );
}

/** The type that a `<type>` argument selects, with its codecs. */
export interface NamedType extends Codecs {
  readonly schema: Schema;
  readonly type: Type;
  /** Returns the codecs of a member or element type. */
  getCodecs(type: Type): Codecs;
}

export async function loadNamedType(name: string, flags: IdlFlags): Promise<NamedType> {
  const schema = await loadIdl(flags.idl ?? [], flags);
  const definition = schema.types.find((each) => each.name === name);
  if (!definition) {
    const names = schema.types.map((each) => each.name);
    throw new UsageError(
      `unknown type '${name}': ${suggestName(name, names) ?? "run 'icsctl describe' to list the definitions"}`,
    );
  }
  const type: Type = { kind: "named", definition };
  const getCodecs = await loadTypeCodecs(schema);
  return { schema, type, getCodecs, ...getCodecs(type) };
}
