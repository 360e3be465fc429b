// Prints a checked schema as normalized `.x` and `.svc` text, without macros, constants, comments or inline
// types.
import { formatBlock, type Lines, quoteString } from "./emit/text.ts";
import {
  type Field,
  isFromSource,
  type Label,
  type Procedure,
  type Program,
  resolveTypedefs,
  type Type,
  type TypeDefinition,
  UNBOUNDED,
  type Union,
  type Version,
} from "./schema.ts";

const INT_NAMES = { 8: "char", 16: "short", 32: "int" };
const FLAGS = ["oneway", "idempotent", "nosignal"] as const;

function printSpecifier(type: Type): string {
  switch (type.kind) {
    case "int":
      if (type.signed === false) return `unsigned ${INT_NAMES[type.bits]}`;
      return type.signed === true && type.bits === 8 ? "signed char" : INT_NAMES[type.bits];
    case "hyper":
      return type.signed ? "hyper" : "unsigned hyper";
    case "opaque":
      // An opaque in specifier position, where the syntax allows no size, can only be one of these built-in
      // types.
      return type.fixed ? "des_block" : "netobj";
    case "named":
      return type.definition.name;
    default:
      return type.kind;
  }
}

function printDeclaration({ type, name = "" }: { type: Type; name?: string }): string {
  if (type.kind === "optional") return `${printSpecifier(type.element)} *${name}`;
  const tail = name && ` ${name}`;
  if (!("size" in type)) return printSpecifier(type) + tail;
  const isFixed = type.kind !== "string" && type.fixed;
  const size = isFixed ? `[${type.size}]` : `<${type.size === UNBOUNDED ? "" : type.size}>`;
  return (type.kind === "array" ? printSpecifier(type.element) : type.kind) + tail + size;
}

function printMember(field: Field | undefined): string {
  return `${field ? printDeclaration(field) : "void"};`;
}

function printArms(union: Union): Lines {
  const tag = resolveTypedefs(union.discriminant.type);
  const members = tag.kind === "named" && tag.definition.kind === "enum" ? tag.definition.members : [];
  const values = new Map(members.map(({ name, value }) => [name, value]));
  const printLabel = ({ name, value }: Label): string =>
    `case ${name && values.get(name) === value ? name : value}:`;
  return union.arms.flatMap(({ labels, field }) => [
    ...labels.slice(0, -1).map(printLabel),
    `${labels.length > 0 ? printLabel(labels[labels.length - 1]) : "default:"} ${printMember(field)}`,
  ]);
}

export function printType(definition: TypeDefinition): string {
  return printTypeLines(definition).join("\n");
}

/** Prints `definitions`, except the built-in `netbuf`, whose run-time bound no declaration can express. */
export function printTypes(definitions: readonly TypeDefinition[]): string[] {
  return definitions.filter((each) => isFromSource(each) || each.name !== "netbuf").map(printType);
}

function printTypeLines(definition: TypeDefinition): Lines {
  const { kind, name } = definition;
  switch (kind) {
    case "typedef":
      return [`typedef ${printMember(definition)}`];
    case "extern":
      return [`extern ${name} from ${quoteString(definition.module)};`];
    case "struct":
      return formatBlock(`struct ${name}`, getFields(definition).map(printMember), ";");
    case "union":
      return formatBlock(
        `union ${name} switch (${printDeclaration(definition.discriminant)})`,
        printArms(definition),
        ";",
      );
    case "enum": {
      const members = definition.members.map(
        (each, i, all) => `${each.name} = ${each.value}${i < all.length - 1 ? "," : ""}`,
      );
      return [...formatBlock(`enum ${name}`, members, ";"), ...(definition.open ? [`open ${name};`] : [])];
    }
  }
}

function printProcedure({ name, number, parameters, result }: Procedure): string {
  const args = parameters.map(printDeclaration).join(", ") || "void";
  return `${result ? printSpecifier(result) : "void"} ${name}(${args}) = ${number};`;
}

/** Prints a `program` block, followed by a `service` block if the program has service settings. */
export function printProgram({ name, number, channel, versions }: Program): string {
  const body = versions.flatMap((version) =>
    formatBlock(`version ${version.name}`, version.procedures.map(printProcedure), ` = ${version.number};`),
  );
  const procedures = versions.flatMap((version) => version.procedures);
  const settings = new Set([
    ...(channel === undefined ? [] : [`channel ${channel};`]),
    ...FLAGS.flatMap((flag) =>
      procedures.filter((each) => each[flag]).map((each) => `${flag} ${each.name};`),
    ),
  ]);
  return [
    ...formatBlock(
      `program ${name}`,
      body,
      ` = ${number < 0x2000_0000 ? number : `0x${number.toString(16)}`};`,
    ),
    ...(settings.size > 0 ? formatBlock(`service ${name}`, [...settings]) : []),
  ].join("\n");
}

/** Returns the typed members of `definition`, in wire order. */
export function getFields(definition: TypeDefinition): readonly Field[] {
  switch (definition.kind) {
    case "typedef":
      return [definition];
    case "struct":
      return definition.link ? [...definition.fields, definition.link] : definition.fields;
    case "union":
      return [definition.discriminant, ...definition.arms.flatMap((arm) => arm.field ?? [])];
    default:
      return [];
  }
}

/** Returns the types of a procedure's arguments and result. */
export function getSignatureTypes({ parameters, result }: Procedure): Type[] {
  return [...parameters.map(({ type }) => type), ...(result ? [result] : [])];
}

/** Returns the definitions that `roots` reference directly or indirectly, in breadth-first order. */
export function findReachableDefinitions(roots: readonly Type[]): TypeDefinition[] {
  const reached = new Set<TypeDefinition>();
  const addDefinition = (type: Type): void => {
    const inner = "element" in type ? type.element : type;
    if (inner.kind === "named") reached.add(inner.definition);
  };
  roots.forEach(addDefinition);
  for (const definition of reached) for (const { type } of getFields(definition)) addDefinition(type);
  return [...reached];
}

/** Prints `programs`, followed by all types that they reference. */
export function printPrograms(programs: readonly Program[]): string {
  const roots = programs.flatMap(({ versions }) =>
    versions.flatMap((each) => each.procedures.flatMap(getSignatureTypes)),
  );
  return [...programs.map(printProgram), ...printTypes(findReachableDefinitions(roots))].join("\n");
}

/**
 * Prints the description of `version` that a node sends to peers. Omits procedures that use an `extern` type,
 * because a peer must never load codec code named by another node.
 */
export function printDescription(program: Program, version: Version): string {
  const hasNoExtern = (procedures: readonly Procedure[]): boolean =>
    findReachableDefinitions(procedures.flatMap(getSignatureTypes)).every(({ kind }) => kind !== "extern");
  const all = version.procedures;
  const procedures = hasNoExtern(all) ? all : all.filter((procedure) => hasNoExtern([procedure]));
  return printPrograms([{ ...program, versions: [{ ...version, procedures }] }]);
}
