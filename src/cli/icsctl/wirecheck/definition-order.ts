import type { Schema, Type, TypeDefinition } from "../../../../idl/schema.ts";

/** Matches `typedef struct item item;`, which duplicates a typedef that rpcgen generates. */
const TAG_AS_NAME = /^typedef\s+(?:struct|union|enum)\s+(\w+)\s+\1\s*;/;

/**
 * Sorts the definitions in the preprocessed `text` into dependency order, and removes duplicates. rpcgen
 * preserves source order, and C rejects the forward references and repeated definitions that real files contain.
 */
export function sortDefinitionsForC(text: string, schema: Schema): string {
  const definitions = splitDefinitions(text).filter((definition) => !TAG_AS_NAME.test(definition));
  const byName = new Map(definitions.map((definition) => [getCompoundName(definition), definition]));
  const names = new Set(sortTopologically(schema.types).map(({ name }) => name));
  const others = definitions.filter((definition) => !names.has(getCompoundName(definition)));
  const isProgram = (definition: string): boolean => /^program\b/.test(definition);
  const forward = schema.types.filter((type) => isCStruct(type) && byName.has(type.name));
  return [
    ...forward.map(({ name }) => `%typedef struct ${name} ${name};`),
    ...new Set(others.filter((definition) => !isProgram(definition))),
    ...[...names].flatMap((name) => byName.get(name) ?? []),
    ...others.filter(isProgram),
    "",
  ].join("\n");
}

/**
 * Appends the definitions of `otherText` whose names neither `text` nor the `%#define` lines in `cText`
 * define.
 */
export function addMissingDefinitions(text: string, otherText: string, cText: string): string {
  const definedNames = new Set([
    ...splitDefinitions(text).map(getDefinedName),
    ...(text.match(/\w+(?=\s*[=,}])/g) ?? []),
    ...(cText.match(/(?<=#define )\w+/g) ?? []),
    "",
  ]);
  const missing = splitDefinitions(otherText).filter((each) => !definedNames.has(getDefinedName(each)));
  return [text, ...missing].join("\n");
}

/** Returns the name of the type or constant that `definition` defines, or "" for any other definition. */
function getDefinedName(definition: string): string {
  if (TAG_AS_NAME.test(definition)) return "";
  return /^(?:const|enum)\s+(\w+)/.exec(definition)?.[1] ?? getCompoundName(definition);
}

function splitDefinitions(text: string): string[] {
  const definitions: string[] = [];
  let start = 0;
  let depth = 0;
  for (const { 0: token, index } of text.matchAll(/"[^"\n]*"|[{};]/g)) {
    if (token === "{") depth++;
    else if (token === "}") depth--;
    else if (token === ";" && depth === 0) {
      definitions.push(text.slice(start, index + 1).trim());
      start = index + 1;
    }
  }
  return [...definitions, text.slice(start)];
}

/**
 * Returns the name of the struct, union or typedef that `definition` defines, or "" for any other
 * definition.
 */
function getCompoundName(definition: string): string {
  const match = /^(?:struct|union)\s+(\w+)|^typedef\b[^<[{]*\b(\w+)\s*[<[;]/.exec(definition);
  return match?.[1] ?? match?.[2] ?? "";
}

function isCStruct({ kind }: TypeDefinition): boolean {
  return kind === "struct" || kind === "union";
}

function sortTopologically(types: readonly TypeDefinition[]): TypeDefinition[] {
  const visited = new Set<TypeDefinition>();
  const ordered: TypeDefinition[] = [];
  const visitDefinition = (definition: TypeDefinition): void => {
    if (visited.has(definition)) return;
    visited.add(definition);
    for (const dependency of listMemberTypes(definition).flatMap(listCompleteTypeDependencies))
      visitDefinition(dependency);
    ordered.push(definition);
  };
  for (const definition of types) visitDefinition(definition);
  return ordered;
}

function listMemberTypes(definition: TypeDefinition): Type[] {
  if (definition.kind === "typedef") return [definition.type];
  if (definition.kind === "struct")
    return [...definition.fields, definition.link].flatMap((field) => field?.type ?? []);
  if (definition.kind !== "union") return [];
  return [definition.discriminant.type, ...definition.arms.flatMap(({ field }) => field?.type ?? [])];
}

/** A pointer to a struct needs only its forward declaration. */
function listCompleteTypeDependencies(type: Type): TypeDefinition[] {
  if (type.kind === "named") return [type.definition];
  if (type.kind !== "array" && type.kind !== "optional") return [];
  const isPointer = type.kind === "optional" || !type.fixed;
  return listCompleteTypeDependencies(type.element).filter(
    (definition) => !(isPointer && isCStruct(definition)),
  );
}
