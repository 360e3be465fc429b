// Emits the encode routines. In the generated code, `w` is the Writer and `v` is the value.
import {
  type Field,
  getIntegerRange,
  resolveTypedefs,
  type Struct,
  type Type,
  type Union,
} from "../schema.ts";
import { getCases } from "./cases.ts";
import { type Scalar, toScalar } from "./layout.ts";
import {
  createMember,
  declareView,
  emitAdvance,
  emitCase,
  emitPathStep,
  getChildMembers,
  getTotalBytes,
  getVariableName,
  groupFlatMembers,
  INDEX,
  type Member,
  Position,
} from "./members.ts";
import { Locals, type Module } from "./module.ts";
import {
  formatBound,
  getRuntimeMethod,
  getSubject,
  type Routine,
  type Routines,
  type Subject,
} from "./routines.ts";
import { formatBlock, formatCall, type Lines, quoteString } from "./text.ts";
import { emitType } from "./types.ts";

/** A member to encode, and the generated expression for its value. */
interface Source extends Member {
  readonly value: string;
}

export function emitWriteRoutine(routines: Routines, { subject, write, type, levelCount }: Routine): Lines {
  const { module } = routines;
  const count = levelCount > 1 ? levelCount : undefined;
  const body = new WriteBodyEmitter(routines).emitBody(subject);
  return routines.emitFunction(
    write,
    [`w${module.emitIfTyped(`: ${module.importXdr("Writer")}`)}`, `v${module.emitIfTyped(`: ${type}`)}`],
    "void",
    levelCount ? [`${formatCall("w.enter", count)};`, ...body, `${formatCall("w.leave", count)};`] : body,
  );
}

function emitObjectCheck(value: string, at: string, step?: string): string {
  const error = formatCall("w.expected", '"an object"', value, at, step);
  return `if (typeof ${value} !== "object" || ${value} === null) throw ${error};`;
}

class WriteBodyEmitter {
  private readonly routines: Routines;
  private readonly module: Module;
  private readonly locals = new Locals();

  constructor(routines: Routines) {
    this.routines = routines;
    this.module = routines.module;
  }

  emitBody(subject: Subject): Lines {
    switch (subject.kind) {
      case "struct":
        return this.emitStruct(subject.struct);
      case "union":
        return this.emitUnion(subject.union);
      case "array":
        return this.emitArray(subject);
      case "list": {
        const { write, type } = this.routines.getRoutine({ kind: "struct", struct: subject.struct });
        const items = subject.minLength ? "v" : "items";
        return [
          ...(subject.minLength ? [] : ["const items = v ?? [];"]),
          `const n = w.list(${items}, ${subject.minLength});`,
          ...formatBlock("for (let i = 0; i < n; i++)", [
            subject.minLength ? "if (i > 0) w.bool(true);" : "w.bool(true);",
            `${write}(w, ${items}[i]${this.module.emitIfTyped(` as ${type}`)}, i);`,
          ]),
          "w.bool(false);",
        ];
      }
      case "box":
        return formatBlock("if (w.present(v))", [
          `if (typeof v !== "object" || !("value" in v)) throw w.expected("{ value } or null", v, w.pos - 4);`,
          ...this.emitMember({ type: subject.element, path: ["value"], value: "v.value" }),
        ]);
      case "plain":
        return this.emitMembers([{ type: subject.type, path: [], value: "v" }]);
    }
  }

  private emitStruct({ fields }: Struct): Lines {
    const sources = fields.map((field) => this.createSource(field));
    const bounds = fields.flatMap((field, index) => {
      if (!field.isBoundedByPrevious) return [];
      const [bound, declarations] = this.emitVariable(sources[index - 1]);
      sources[index - 1] = { ...sources[index - 1], value: bound };
      sources[index] = { ...sources[index], bound };
      return declarations;
    });
    return [emitObjectCheck("v", "w.pos"), ...bounds, ...this.emitMembers(sources)];
  }

  private createSource(field: Field): Source {
    return { ...createMember(this.module, field), value: `v.${this.module.names.getName(field)}` };
  }

  /**
   * Stores a member in a variable, so that a getter cannot return different values for validation and
   * encoding.
   */
  private emitVariable(source: Source): [variable: string, lines: Lines] {
    if (/^[\w$]+$/.test(source.value)) return [source.value, []];
    const variable = this.locals.allocateFieldVariable(getVariableName(source));
    return [variable, [`const ${variable} = ${source.value};`]];
  }

  private emitMembers(sources: readonly Source[]): Lines {
    return groupFlatMembers(this.module, sources).flatMap((group) => {
      if (!Array.isArray(group)) return this.emitMember(group);
      const p = this.locals.allocatePositionVariable();
      const reserve = `const ${p} = w.reserve(${getTotalBytes(this.module, group)});`;
      const view = p.replace("p", "view");
      const body = this.emitFlatMembers(group, new Position(p), view);
      return [reserve, ...declareView("w", body, view), ...body];
    });
  }

  private emitFlatMembers(sources: readonly Source[], start: Position, view: string): Lines {
    let next = start;
    return sources.flatMap((source) => {
      const at = next;
      next = at.addOffset(getTotalBytes(this.module, [source]));
      const [value, declarations] = this.emitVariable(source);
      const scalar = toScalar(source.type);
      if (scalar)
        return [...declarations, ...this.emitScalar(scalar, value, view, `${at}`, emitPathStep(source))];
      const children = getChildMembers(this.module, source).map((child) => {
        return { ...child, value: `${value}.${child.path.at(-1)}` };
      });
      return [
        ...declarations,
        emitObjectCheck(value, `${at}`, emitPathStep(source)),
        ...this.emitFlatMembers(children, at, view),
      ];
    });
  }

  private emitScalar(
    scalar: Scalar,
    value: string,
    view: string,
    at: string,
    step: string | undefined,
  ): Lines {
    const emitCheck = (test: string, expected: string): string => {
      return `if (${test}) throw ${formatCall("w.expected", quoteString(expected), value, at, step)};`;
    };
    switch (scalar.kind) {
      case "bool":
        return [
          emitCheck(`typeof ${value} !== "boolean"`, "a boolean"),
          `${view}.setInt32(${at}, ${value} ? 1 : 0);`,
        ];
      case "float":
      case "double": {
        const setter = scalar.kind === "float" ? "setFloat32" : "setFloat64";
        return [emitCheck(`typeof ${value} !== "number"`, "a number"), `${view}.${setter}(${at}, ${value});`];
      }
      case "hyper": {
        const error = formatCall("w.notHyper", value, scalar.signed ? '"signed"' : '"unsigned"', at, step);
        return [`if (!w.${scalar.signed ? "setHyper" : "setUhyper"}(${at}, ${value})) throw ${error};`];
      }
      case "enum": {
        const test = scalar.open
          ? `typeof ${value} !== "number" || (${value} | 0) !== ${value}`
          : `!${this.routines.getEnumGuard(scalar)}(${value})`;
        return [emitCheck(test, `a value of enum ${scalar.name}`), `${view}.setInt32(${at}, ${value} | 0);`];
      }
      case "int": {
        const [min, max] = getIntegerRange(scalar);
        const tests = [
          `typeof ${value} !== "number"`,
          `${min ? `(${value} | 0)` : `${value} >>> 0`} !== ${value}`,
        ];
        if (scalar.bits < 32) tests.push(...(min ? [`${value} < ${min}`] : []), `${value} > ${max}`);
        return [
          `if (${tests.join(" || ")}) throw ${formatCall("w.outOfRange", value, min, max, at, step)};`,
          // Without the bitwise operator, V8 converts a small integer to a double before the store.
          min ? `${view}.setInt32(${at}, ${value} | 0);` : `${view}.setUint32(${at}, ${value} >>> 0);`,
        ];
      }
    }
  }

  /** Emits statements that encode `source` with its own capacity check. */
  private emitMember(source: Source): Lines {
    const { value } = source;
    const step = emitPathStep(source);
    const type = resolveTypedefs(source.type);
    const method = getRuntimeMethod(type);
    const subject = getSubject(type);
    if (method) {
      const sizes = method.sizes.map((size) => source.bound ?? size ?? (step && "0xffffffff"));
      return [`${formatCall(`w.${method.name}`, value, ...sizes, step)};`];
    }
    if (type.kind === "named" && type.definition.kind === "extern") {
      return [`${formatCall("w.value", this.module.names.getCodecName(type.definition), value, step)};`];
    }
    if (type.kind === "optional" && subject.kind === "plain") {
      const [variable, declarations] = this.emitVariable(source);
      const [statement] = this.emitMember({ ...source, type: type.element, value: variable });
      return [...declarations, `if (w.present(${variable})) ${statement}`];
    }
    return [`${formatCall(this.routines.getRoutine(subject).write, "w", value, step)};`];
  }

  private emitArray({ element, fixed, size }: Extract<Type, { kind: "array" }>): Lines {
    // Under `noUncheckedIndexedAccess`, the type of `v[i]` includes `undefined`.
    const value = `v[i]${this.module.emitIfTyped(` as ${emitType(this.module, element)}`)}`;
    const item: Source = { type: element, path: [INDEX], value };
    const length = `const n = w.${fixed ? "fixedArray" : "array"}(v, ${formatBound(size)});`;
    if (!this.module.layout.isFlat(element)) {
      return [length, ...formatBlock("for (let i = 0; i < n; i++)", this.emitMember(item))];
    }
    const elementBytes = getTotalBytes(this.module, [item]);
    const body = this.emitFlatMembers([item], new Position("p"), "view");
    const loop = formatBlock(`for (let i = 0; i < n; i++, ${emitAdvance(elementBytes)})`, body);
    return [length, `let p = w.reserve(n * ${elementBytes});`, ...declareView("w", body), ...loop];
  }

  private emitUnion(union: Union): Lines {
    const cases = getCases(union);
    const source = this.createSource(union.discriminant);
    const [tag, declarations] = this.emitVariable(source);
    const p = this.locals.allocatePositionVariable();
    const throwStatement = `throw ${formatCall("w.expected", quoteString(`a case of union ${union.name}`), tag, p, emitPathStep(source))};`;
    const emitArm = (field: Field | undefined): Lines => {
      if (!field) return ["break;"];
      const member = this.createSource(field);
      const cast = cases.canNarrow ? "" : this.module.emitIfTyped(` as ${emitType(this.module, field.type)}`);
      return [...this.emitMember({ ...member, value: member.value + cast }), "break;"];
    };
    const { defaultArm } = cases;
    const check = defaultArm?.closedEnum
      ? [`if (!${this.routines.getEnumGuard(defaultArm.closedEnum)}(${tag})) ${throwStatement}`]
      : [];
    return [
      emitObjectCheck("v", "w.pos"),
      ...declarations,
      `const ${p} = w.reserve(4);`,
      ...this.emitScalar(cases.tag, tag, "w.view", p, emitPathStep(source)),
      ...formatBlock(`switch (${tag})`, [
        ...cases.labelled.flatMap((each) => emitCase(cases, each, emitArm(each.field))),
        ...emitCase(
          cases,
          undefined,
          defaultArm ? [...check, ...emitArm(defaultArm.field)] : [throwStatement],
        ),
      ]),
    ];
  }
}
