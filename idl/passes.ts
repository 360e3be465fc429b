/**
 * Merges rpcgen's two preprocessor passes with the semantics of rpcgen's C output. The `RPC_XDR` pass
 * determines members, arms and bounds. The `RPC_HDR` pass determines the values of constants, enumerators and
 * RPC numbers, because the C routines reference those by name from the header.
 */
import type { Diagnostics } from "./diagnostics.ts";
import { type Parsed, parseUnits, type Scoped } from "./parse/parser.ts";
import type { Definition, EnumBody, Named, Numbered, ProgramNode } from "./parse/syntax.ts";
import type { Token } from "./parse/token.ts";
import type { CDefine, Preprocessed } from "./preprocess/preprocess.ts";

/** Parses both passes of the sources, and returns one set of definitions. */
export function parsePasses(
  sources: readonly Preprocessed[],
  diagnostics: Diagnostics,
): Parsed & { readonly cDefines: readonly CDefine[] } {
  const headerUnits = sources.flatMap(({ header }) => header.units);
  const xdrUnits = sources.flatMap(({ xdr }) => xdr.units);
  const headerDefines = sources.flatMap(({ header }) => header.cDefines);
  const xdrDefines = sources.flatMap(({ xdr }) => xdr.cDefines);
  // rpcgen's `_xdr.c` file includes the header first, so `RPC_XDR` definitions override `RPC_HDR`
  // definitions.
  const cDefines = sources.flatMap(({ header, xdr, headerMacros }) => {
    const defines = [...excludeByName(header.cDefines, xdr.cDefines), ...xdr.cDefines];
    return [...defines, ...excludeByName(headerMacros, defines)];
  });
  const xdr = parseUnits(xdrUnits, diagnostics);
  if (xdrUnits.every((unit, index) => hasSameText(unit, headerUnits[index]))) return { ...xdr, cDefines };
  const header = parseUnits(headerUnits, diagnostics);
  return {
    definitions: mergeDefinitions(header.definitions, xdr.definitions, headerDefines, xdrDefines),
    skipped: header.skipped.union(xdr.skipped),
    cDefines,
  };
}

function hasSameText(a: readonly Token[], b: readonly Token[]): boolean {
  return a.length === b.length && a.every(({ text }, index) => text === b[index].text);
}

function excludeByName<T extends Named>(items: readonly T[], excluded: readonly Named[]): T[] {
  const names = new Set(excluded.map(({ name }) => name.text));
  return items.filter(({ name }) => !names.has(name.text));
}

function mergeDefinitions(
  header: readonly Scoped[],
  xdr: readonly Scoped[],
  headerDefines: readonly CDefine[],
  xdrDefines: readonly CDefine[],
): Scoped[] {
  const headerGroups = Map.groupBy(header, getKey);
  const xdrGroups = Map.groupBy(xdr, getKey);
  const headerValues = [
    ...headerDefines,
    ...header.flatMap(({ definition }) => getEnum(definition)?.members ?? []),
  ];
  const headerValueNames = new Set(headerValues.map(({ name }) => name.text));
  const xdrValueNames = new Set(excludeByName(xdrDefines, headerDefines).map(({ name }) => name.text));
  return [...new Set([...headerGroups.keys(), ...xdrGroups.keys()])].flatMap((key) => {
    const inHeader = headerGroups.get(key);
    const inXdr = xdrGroups.get(key) ?? [];
    if (!inHeader) return excludeConstants(inXdr, headerValueNames);
    if (inXdr.length === 0) return excludeConstants(inHeader, xdrValueNames);
    if (inHeader[0].definition.kind === "const") return inHeader;
    // A name may be defined several times: such definitions are paired in source order.
    const merged = inXdr.flatMap(({ definition, namespaces }, index) =>
      mergeDefinition((inHeader[index] ?? inHeader[0]).definition, definition).map((each) => ({
        definition: each,
        namespaces,
      })),
    );
    return [
      ...merged,
      ...inHeader.slice(inXdr.length).filter(({ definition }) => definition.kind === "program"),
    ];
  });
}

/** Returns a key that is equal for the two passes' definitions of one name. */
function getKey({ definition, namespaces }: Scoped): string {
  const names = "names" in definition ? definition.names : [definition.name];
  // `typedef struct item item;` does not define `item`.
  const target =
    definition.kind === "typedef" && definition.specifier.kind === "reference" && definition.specifier.name;
  const kind = target && target.text === names[0].text ? "tag" : definition.kind;
  return [kind, ...namespaces, ...names.map(({ text }) => text)].join(" ");
}

function excludeConstants(definitions: readonly Scoped[], names: ReadonlySet<string>): Scoped[] {
  return definitions.filter(
    ({ definition }) => definition.kind !== "const" || !names.has(definition.name.text),
  );
}

function getEnum(definition: Definition): EnumBody | undefined {
  if (definition.kind !== "typedef" || definition.specifier.kind !== "inline") return undefined;
  return definition.specifier.body.kind === "enum" ? definition.specifier.body : undefined;
}

function mergeDefinition(header: Definition, xdr: Definition): Definition[] {
  if (header.kind === "program" && xdr.kind === "program") return [mergeProgram(header, xdr)];
  const headerEnum = getEnum(header);
  if (!headerEnum || xdr.kind !== "typedef") return [xdr];
  const xdrEnum = getEnum(xdr);
  if (!xdrEnum) return [...convertToConstants(headerEnum), xdr];
  // An enumerator that the header lacks has no position in C's enum, and so no implicit value.
  const xdrOnly = excludeByName(xdrEnum.members, headerEnum.members).filter(({ value }) => value);
  const body = { ...headerEnum, members: [...headerEnum.members, ...xdrOnly] };
  return [{ ...xdr, specifier: { ...xdr.specifier, kind: "inline", body } }];
}

/** Converts the enumerators to constants, for an enum that the `RPC_XDR` pass replaces with another type. */
function convertToConstants({ members }: EnumBody): Definition[] {
  return members.map(({ name, doc, value }, index) => {
    const createToken = (type: Token["type"], text: string): Token => ({ ...name, type, text });
    const implicitValue =
      index === 0
        ? [createToken("number", "0")]
        : [members[index - 1].name, createToken("punctuation", "+"), createToken("number", "1")];
    return { kind: "const", name, doc, value: value ?? implicitValue };
  });
}

function mergeProgram(header: ProgramNode, xdr: ProgramNode): ProgramNode {
  const versions = mergeNumberedDeclarations(header.versions, xdr.versions, (headerVersion, xdrVersion) => ({
    ...xdrVersion,
    procedures: mergeNumberedDeclarations(
      headerVersion.procedures,
      xdrVersion.procedures,
      (_, procedure) => procedure,
    ),
  }));
  return { ...header, versions };
}

/** Merges the versions or procedures of both passes, using the numbers of the `RPC_HDR` pass. */
function mergeNumberedDeclarations<T extends Numbered>(
  header: readonly T[],
  xdr: readonly T[],
  mergeContents: (header: T, xdr: T) => T,
): T[] {
  const xdrByName = new Map(xdr.map((node) => [node.name.text, node]));
  const merged = header.map((node) => {
    const counterpart = xdrByName.get(node.name.text);
    return counterpart ? { ...mergeContents(node, counterpart), name: node.name, number: node.number } : node;
  });
  return [...merged, ...excludeByName(xdr, header)];
}
