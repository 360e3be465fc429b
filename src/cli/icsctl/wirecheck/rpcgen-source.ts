import { isFromSource, type Schema } from "../../../../idl/schema.ts";
import { BUILT_INS_IN_C, normalizeBuiltIns } from "./c-built-ins.ts";
import { addMissingDefinitions, sortDefinitionsForC } from "./definition-order.ts";
import { preprocessWithRpcgen, type Unit } from "./rpcgen-passes.ts";
import { runTool, TIRPC_INCLUDE } from "./toolchain.ts";

export type { Unit };

/** A unit as one self-contained rpcgen source, which builds without the headers of its original project. */
interface RpcgenSource {
  readonly text: string;
  /** Returns the C identifier for a schema name, which has a prefix if the name collides. */
  toCName(name: string): string;
}

const IDENTIFIER = /\b[A-Za-z_]\w*/g;
/** An identifier, other than the keyword that opens a program or a version. */
const NAME = /\b(?!(?:program|version)\s+\w+\s*\{)[A-Za-z_]\w*/g;
/**
 * Valid names in a `.x` file that are reserved by C or rpcgen, or used by the functions that rpcgen
 * generates.
 */
const RESERVED = `auto break continue do else extern for goto if inline register restrict return sizeof static
  volatile while asm typeof linux unix errno main objp xdrs buf i quadruple program version`.split(/\s+/);
/** rpcgen passes `quadruple` through as a name, for which libtirpc has no code. */
const QUADRUPLE = "typedef opaque quadruple[16];\n";

/**
 * Preprocesses `unit` for each rpcgen pass, removes its `%` lines, sorts the definitions, and renames the
 * identifiers that collide with libtirpc's. No type's wire layout changes.
 */
export function createRpcgenSource(unit: Unit, schema: Schema): RpcgenSource {
  const declared = listTopLevelNames(schema);
  const libraryNames = listLibtirpcNames();
  const collisions = new Set([
    ...RESERVED,
    ...declared.filter((name) => libraryNames.has(name) || libraryNames.has(`xdr_${name}`)),
  ]);
  const toCName = (name: string): string => (collisions.has(name) ? `x_${name}` : name);
  const [header, xdr] = preprocessWithRpcgen(unit).map(splitCText);
  // C needs both a declaration and a routine for a type that only one pass defines.
  const [headerText, xdrText] = [
    [header, xdr],
    [xdr, header],
  ].map(([own, other]) => {
    const declarations = addMissingDefinitions(own.declarations, other.declarations, own.constants);
    return (QUADRUPLE + own.constants + sortDefinitionsForC(normalizeBuiltIns(declarations), schema)).replace(
      NAME,
      toCName,
    );
  });
  const prelude = BUILT_INS_IN_C.replace(/^/gm, "%");
  return { text: `#ifdef RPC_HDR\n${prelude}\n${headerText}#else\n${xdrText}#endif\n`, toCName };
}

/** Removes `%` lines, which often include project-specific headers, but keeps each `%#define` of a constant. */
function splitCText(text: string): { constants: string; declarations: string } {
  const cText = /^[ \t]*%.*$/gm;
  const declarations = text.replace(cText, "");
  const defined = new Set(declarations.match(/\w+(?=\s*=)/g));
  // A lowercase macro may be an alias of a C member, so it is kept only if a size, value or label uses it.
  const operands = new Set(declarations.match(/(?<=(?:[[<=]|\bcase)\s*)\w+/g));
  const constants = (text.match(cText) ?? []).flatMap((line) => {
    const [, name, value] = /^\s*%\s*#\s*define\s+([A-Za-z_]\w*)\s+([-+*/<>|&~()\w\s]+)$/.exec(line) ?? [];
    const isUsed = name !== undefined && (name === name.toUpperCase() || operands.has(name));
    return !isUsed || defined.has(name) ? [] : [`%#define ${name} ${value}\n`];
  });
  return { constants: constants.join(""), declarations };
}

function listTopLevelNames({ constants, types, programs }: Schema): string[] {
  const enumerators = types.flatMap((type) => (type.kind === "enum" ? type.members : []));
  const versions = programs.flatMap((program) => program.versions);
  const procedures = versions.flatMap((version) => version.procedures);
  const declared = [...constants, ...types, ...enumerators, ...programs, ...versions, ...procedures];
  // C takes the built-in types from libtirpc, so they keep their names.
  return declared.filter(isFromSource).map(({ name }) => name);
}

function listLibtirpcNames(): Set<string> {
  const headers = runTool("cc", ["-E", "-P", "-dD", TIRPC_INCLUDE, "-x", "c", "-"], {
    purpose: "read libtirpc's headers",
    input: `#include <rpc/rpc.h>\n${BUILT_INS_IN_C}\n`,
  });
  return new Set(headers.match(IDENTIFIER));
}
