// Selects and names the encode and decode routines of each type, and queues the routines not yet emitted.
import { type Enum, resolveTypedefs, type Struct, type Type, UNBOUNDED, type Union } from "../schema.ts";
import { isNullable, toListElement, toNamedType, toScalar } from "./layout.ts";
import { Locals, type Module } from "./module.ts";
import { formatBlock, formatList, indentLines, type Lines } from "./text.ts";
import { emitType } from "./types.ts";

/**
 * Each group of this number of fields counts as one nesting level, because local variables enlarge the stack
 * frame.
 */
const FIELDS_PER_LEVEL = 12;

/** The kind of value that a pair of encode and decode routines handles. */
export type Subject =
  /** A struct, or one element of a linked list. */
  | { readonly kind: "struct"; readonly struct: Struct }
  | { readonly kind: "union"; readonly union: Union }
  | { readonly kind: "list"; readonly struct: Struct; readonly minLength: 0 | 1 }
  | Extract<Type, { kind: "array" }>
  /** An optional of an optional. */
  | { readonly kind: "box"; readonly element: Type }
  /** Any other type that needs its own routines. */
  | { readonly kind: "plain"; readonly type: Type };

export interface Routine {
  readonly subject: Subject;
  readonly write: string;
  readonly read: string;
  /** The TypeScript type of the encoded or decoded value. */
  readonly type: string;
  /** The number of levels that one call adds to the nesting depth, or 0 if the routine has no depth check. */
  readonly levelCount: number;
}

/**
 * A method of both `Writer` and `Reader`, and the size or bound arguments that precede its `step` argument.
 */
interface Method {
  readonly name: string;
  readonly sizes: readonly (number | undefined)[];
}

/** Returns the `Writer` and `Reader` method for `type`, or undefined if `type` needs generated code. */
export function getRuntimeMethod(type: Type): Method | undefined {
  const actual = resolveTypedefs(type);
  switch (actual.kind) {
    case "int":
      return actual.bits === 32 ? { name: actual.signed ? "int" : "uint", sizes: [] } : undefined;
    case "hyper":
      return { name: actual.signed ? "hyper" : "uhyper", sizes: [] };
    case "bool":
    case "float":
    case "double":
    case "quadruple":
      return { name: actual.kind, sizes: [] };
    case "string":
    case "opaque":
      if (actual.kind === "opaque" && actual.fixed) return { name: "fixedOpaque", sizes: [actual.size] };
      return { name: actual.kind, sizes: [actual.size === UNBOUNDED ? undefined : actual.size] };
    default:
      return undefined;
  }
}

/** Formats bound `size` as a numeric literal for generated code. */
export function formatBound(size: number): string {
  return size === UNBOUNDED ? "0xffffffff" : String(size);
}

export function getSubject(type: Type): Subject {
  const actual = resolveTypedefs(type);
  const element = toListElement(actual);
  if (element) return { kind: "list", struct: element, minLength: 0 };
  if (actual.kind === "array") return actual;
  if (actual.kind === "optional" && isNullable(actual.element))
    return { kind: "box", element: actual.element };
  if (actual.kind === "named" && actual.definition.kind === "union") {
    return { kind: "union", union: actual.definition };
  }
  if (actual.kind === "named" && actual.definition.kind === "struct") {
    const struct = actual.definition;
    return struct.link ? { kind: "list", struct, minLength: 1 } : { kind: "struct", struct };
  }
  return { kind: "plain", type: actual };
}

/**
 * Returns the words for the routine names of `type`. Joined with spaces, the words are a unique key for the
 * type.
 */
function getTypeWords(type: Type): string[] {
  const getSizeWords = (count: number): string[] => (count === UNBOUNDED ? [] : [String(count)]);
  switch (type.kind) {
    case "int":
      return ["", type.signed === "either" ? "char" : `${type.signed ? "" : "u"}int${type.bits}`];
    case "hyper":
      return ["", type.signed ? "hyper" : "uhyper"];
    case "string":
      return ["", "string", ...getSizeWords(type.size)];
    case "opaque":
      return ["", type.fixed ? "bytes" : "opaque", ...getSizeWords(type.size)];
    case "array":
      return [...getTypeWords(type.element), type.fixed ? "vector" : "array", ...getSizeWords(type.size)];
    case "optional":
      return [...getTypeWords(type.element), "optional"];
    case "named":
      return [type.definition.name];
    default:
      return ["", type.kind];
  }
}

function getSubjectType(subject: Subject): Type {
  switch (subject.kind) {
    case "struct":
    case "list":
      return toNamedType(subject.struct);
    case "union":
      return toNamedType(subject.union);
    case "array":
      return subject;
    case "box":
      return { kind: "optional", element: subject.element };
    case "plain":
      return subject.type;
  }
}

export class Routines {
  readonly module: Module;
  private readonly known = new Map<string, Routine>();
  private readonly guards = new Map<Enum, string>();
  private readonly constructors = new Map<string, string>();
  private readonly pending: Routine[] = [];
  private readonly helpers: Lines[] = [];

  constructor(module: Module) {
    this.module = module;
  }

  /**
   * Returns the routine pair for `subject`. Struct and union routines are emitted with their definition, not
   * queued.
   */
  getRoutine(subject: Subject): Routine {
    const { module } = this;
    const type = getSubjectType(subject);
    const words = getTypeWords(type);
    if (subject.kind === "list") words.push(subject.minLength ? "chain" : "list");
    const key = words.join(" ");
    const known = this.known.get(key);
    if (known) return known;
    const stem = words.filter(Boolean).join("_");
    const width = subject.kind === "struct" ? subject.struct.fields.length : 1;
    const routine: Routine = {
      subject,
      write: module.allocateName(`write_${stem}`),
      read: module.allocateName(`read_${stem}`),
      type: subject.kind === "struct" ? module.names.getName(subject.struct) : emitType(module, type),
      levelCount: module.layout.isGuarded(type) && !toScalar(type) ? Math.ceil(width / FIELDS_PER_LEVEL) : 0,
    };
    this.known.set(key, routine);
    if (subject.kind !== "struct" && subject.kind !== "union") this.pending.push(routine);
    return routine;
  }

  /** Returns the name of the generated type guard for the values of enum `definition`. */
  getEnumGuard(definition: Enum): string {
    const { module } = this;
    let name = this.guards.get(definition);
    if (name === undefined) {
      name = module.allocateName(`is_${definition.name}`);
      this.guards.set(definition, name);
      const signature = `(v${module.emitIfTyped(": unknown")})${module.emitIfTyped(`: v is ${module.names.getName(definition)}`)}`;
      this.helpers.push(formatBlock(`function ${name}${signature}`, emitGuardBody(definition)));
    }
    return name;
  }

  /** Returns the name of the generated constructor for a struct or union arm with the properties `keys`. */
  getConstructor(definition: Struct | Union, keys: Lines): string {
    const { module } = this;
    const words = [definition.name, ...(definition.kind === "union" ? keys.slice(1) : [])];
    let name = this.constructors.get(words.join(" "));
    if (name === undefined) {
      name = module.allocateName(`make_${words.join("_")}`);
      this.constructors.set(words.join(" "), name);
      const locals = new Locals();
      const parameters = keys.map((key) => locals.allocateFieldVariable(key));
      const plain = module.importXdr("plain") + module.emitIfTyped(`<${module.names.getName(definition)}>`);
      const head = formatList(`const ${name} = /* @__PURE__ */ ${plain}(function (`, parameters, ") {");
      this.helpers.push([
        ...head,
        ...indentLines(keys.map((key, i) => `this.${key} = ${parameters[i]};`)),
        "});",
      ]);
    }
    return name;
  }

  /** Emits all queued routines with `emitRoutine`, followed by the queued type guards and constructors. */
  emitPending(emitRoutine: (routine: Routine) => Lines[]): Lines[] {
    const functions: Lines[] = [];
    // Emitting a routine may append to `pending`. The array iterator visits the appended routines too.
    for (const routine of this.pending) functions.push(...emitRoutine(routine));
    this.pending.length = 0;
    return [...functions, ...this.helpers.splice(0)];
  }

  /** Emits a function that prepends its last parameter, `step`, to the path of each error that it throws. */
  emitFunction(name: string, parameters: Lines, result: string, body: Lines): Lines {
    const { module } = this;
    const all = [...parameters, `step${module.emitIfTyped(`?: ${module.importXdr("Step")}`)}`];
    return formatBlock(`function ${name}(${all.join(", ")})${module.emitIfTyped(`: ${result}`)}`, [
      "try {",
      ...indentLines(body),
      ...formatBlock("} catch (error)", [`throw ${module.importXdr("within")}(error, step);`]),
    ]);
  }
}

function emitGuardBody(definition: Enum): Lines {
  const ranges: [number, number][] = [];
  for (const value of definition.members.map((member) => member.value).sort((a, b) => a - b)) {
    const last = ranges.at(-1);
    if (last && value <= last[1] + 1) last[1] = value;
    else ranges.push([value, value]);
  }
  const tests = ranges.map(([from, to]) => (from === to ? `v === ${from}` : `v >= ${from} && v <= ${to}`));
  const last = tests.pop() ?? "false";
  return [
    'if (typeof v !== "number" || v % 1 !== 0) return false;',
    ...tests.map((test) => `if (${test}) return true;`),
    `return ${last};`,
  ];
}
