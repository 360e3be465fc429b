import type { Declared, Schema, TypeDefinition, Version } from "../schema.ts";

const parseWordSet = (text: string): ReadonlySet<string> => new Set(text.trim().split(/\s+/));

/**
 * Identifiers that a generated module cannot declare. `globalThis` is reserved for access to shadowed
 * globals.
 */
export const RESERVED: ReadonlySet<string> = parseWordSet(`
  arguments await break case catch class const continue debugger default delete do else enum eval export
  extends false finally for function globalThis if implements import in instanceof interface let new null
  package private protected public return static super switch this throw true try typeof undefined var
  void while with yield`);

const RESERVED_TYPES = parseWordSet(`
  any as bigint boolean infer intrinsic keyof never number object readonly string symbol unique unknown`);

/** Property names that JavaScript accesses implicitly, or that `Object.prototype` defines. */
const RESERVED_PROCEDURES = parseWordSet(`
  then toJSON constructor hasOwnProperty isPrototypeOf propertyIsEnumerable toLocaleString toString valueOf
  __proto__ __defineGetter__ __defineSetter__ __lookupGetter__ __lookupSetter__`);

/** The set of identifiers allocated in one scope of generated code. */
export class Scope {
  private readonly usedNames = new Set<string>();

  constructor(reserved: Iterable<string> = []) {
    for (const name of reserved) this.usedNames.add(name);
  }

  has(name: string): boolean {
    return this.usedNames.has(name);
  }

  /** Allocates the first of `name`, `name_`, `name__`, ... that is unused in this scope and in `others`. */
  allocateName(name: string, ...others: Scope[]): string {
    const scopes = [this, ...others];
    let candidate = name;
    while (scopes.some((scope) => scope.has(candidate))) candidate += "_";
    for (const scope of scopes) scope.usedNames.add(candidate);
    return candidate;
  }
}

interface NameRequest<Key> {
  readonly key: Key;
  readonly name: string;
  readonly scopes: readonly [Scope, ...Scope[]];
}

/**
 * Assigns the non-colliding names first, so that a renamed declaration never takes another's original name.
 */
function assignNames<Key>(requests: readonly NameRequest<Key>[]): Map<Key, string> {
  const names = new Map<Key, string>();
  for (const canRename of [false, true]) {
    for (const { key, name, scopes } of requests) {
      if (names.has(key) || (!canRename && scopes.some((scope) => scope.has(name)))) continue;
      names.set(key, scopes[0].allocateName(name, ...scopes.slice(1)));
    }
  }
  return names;
}

function getAssignedName<Key extends Declared>(names: ReadonlyMap<Key, string>, key: Key): string {
  const name = names.get(key);
  if (name === undefined) throw new Error(`'${key.name}' is not part of this schema`);
  return name;
}

/** Maps a schema's declarations to their identifiers in the generated module. */
export interface Names {
  /**
   * Returns the export name of a constant, type, program or version, or the property name of a field,
   * discriminant, arm, enumerator or procedure.
   */
  getName(declared: Declared): string;
  /** Returns the export name of the XDR codec of `definition`. */
  getCodecName(definition: TypeDefinition): string;
  /** Returns the export name of the JSON codec of `definition`. */
  getJsonCodecName(definition: TypeDefinition): string;
  /** Whether the module exports a value or a type called `name`. */
  hasExport(name: string): boolean;
}

/**
 * Assigns an identifier to each declaration: the source name, with `_` appended if it is reserved or
 * collides.
 */
export function assignSchemaNames(schema: Schema): Names {
  const values = new Scope(RESERVED);
  const types = new Scope([...RESERVED, ...RESERVED_TYPES]);
  const versions = schema.programs.flatMap((program) => program.versions);
  const codecs = assignNames(schema.types.map((key) => ({ key, name: `xdr_${key.name}`, scopes: [values] })));
  const names = assignNames<Declared>([
    ...schema.types.map((key): NameRequest<Declared> => {
      const isAlsoValue = key.kind === "enum" || key.kind === "extern";
      return { key, name: key.name, scopes: isAlsoValue ? [types, values] : [types] };
    }),
    ...createNameRequests(values, [...versions, ...schema.programs, ...schema.constants]),
  ]);
  const jsons = assignNames(schema.types.map((key) => ({ key, name: `json_${key.name}`, scopes: [values] })));
  for (const owner of [...schema.types, ...versions]) {
    for (const [member, name] of assignMemberNames(owner)) names.set(member, name);
  }
  return {
    getName: (declared) => getAssignedName(names, declared),
    getCodecName: (definition) => getAssignedName(codecs, definition),
    getJsonCodecName: (definition) => getAssignedName(jsons, definition),
    hasExport: (name) => values.has(name) || types.has(name),
  };
}

function createNameRequests(scope: Scope, declared: readonly Declared[]): NameRequest<Declared>[] {
  return declared.map((key) => ({ key, name: key.name, scopes: [scope] }));
}

function assignMemberNames(owner: TypeDefinition | Version): Map<Declared, string> {
  if ("procedures" in owner)
    return assignNames(createNameRequests(new Scope(RESERVED_PROCEDURES), owner.procedures));
  // As a key in a literal, `__proto__` would set the object's prototype.
  const scope = new Scope(["__proto__"]);
  if (owner.kind === "enum") return assignNames(createNameRequests(scope, owner.members));
  if (owner.kind === "struct") return assignNames(createNameRequests(scope, owner.fields));
  if (owner.kind !== "union") return new Map();
  // Union arms are mutually exclusive, so arms with the same name share one property.
  const fields = owner.arms.flatMap((arm) => arm.field ?? []);
  const distinct = new Map(fields.map((field) => [field.name, field]));
  const names = assignNames(createNameRequests(scope, [owner.discriminant, ...distinct.values()]));
  for (const field of fields) names.set(field, getAssignedName(names, distinct.get(field.name) ?? field));
  return names;
}
