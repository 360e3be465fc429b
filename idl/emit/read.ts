// Emits the decode routines. In the generated code, `r` is the Reader.

import { ARRAY_GROWTH_BYTES, GROWING_SLOT_BYTES, SLOT_BYTES } from "../../xdr/heap-costs.ts";
import { countEmptyValues } from "../check/empty-types.ts";
import {
  type Field,
  getIntegerRange,
  resolveTypedefs,
  type Struct,
  type Type,
  toStruct,
  type Union,
} from "../schema.ts";
import { getCases } from "./cases.ts";
import { getObjectBytes, type HeapCosts, needsLiteral } from "./heap-costs.ts";
import { type Scalar, toScalar } from "./layout.ts";
import {
  createMember,
  declareView,
  emitAdvance,
  emitCase,
  emitPathStep,
  getChildMembers,
  getScalarMembers,
  getTotalBytes,
  getVariableName,
  groupFlatMembers,
  INDEX,
  type Member,
  Position,
} from "./members.ts";
import { Locals, type Module } from "./module.ts";
import { formatBound, getRuntimeMethod, getSubject, type Routine, type Routines } from "./routines.ts";
import { formatBlock, formatBracedList, formatCall, formatList, type Lines, quoteString } from "./text.ts";
import { emitDefaultTagType, emitType } from "./types.ts";

/** Generated decode statements, and one expression for the value of each decoded member. */
interface ReadCode {
  readonly lines: Lines;
  readonly values: Lines;
}

export function emitReadRoutine(routines: Routines, routine: Routine): Lines {
  const { module } = routines;
  const { subject, levelCount } = routine;
  const lines = new ReadBodyEmitter(routines, routine).emitBody();
  const body = [...declareView("r", lines), ...lines];
  const reader = subject.kind === "struct" && subject.struct.fields.length === 0 ? "_r" : "r";
  return routines.emitFunction(
    routine.read,
    [reader + module.emitIfTyped(`: ${module.importXdr("Reader")}`)],
    routine.type,
    levelCount ? [`${formatCall("r.enter", levelCount > 1 ? levelCount : undefined)};`, ...body] : body,
  );
}

function concatReadCode(fragments: readonly ReadCode[]): ReadCode {
  return {
    lines: fragments.flatMap(({ lines }) => lines),
    values: fragments.flatMap(({ values }) => values),
  };
}

/** Emits an expression that reads an optional's presence flag, and charges `heapBytes` if the flag is set. */
function emitPresenceTest(heapBytes: number, step?: string): string {
  return heapBytes > 0 ? formatCall("r.present", heapBytes, step) : formatCall("r.bool", step);
}

class ReadBodyEmitter {
  private readonly heapCosts: HeapCosts;
  private readonly routines: Routines;
  private readonly module: Module;
  private readonly routine: Routine;
  private readonly locals = new Locals();
  /** The prefix and suffix of the value in a generated `return` statement. */
  private readonly returnAffixes: [string, string];

  constructor(routines: Routines, routine: Routine) {
    const { levelCount } = routine;
    this.routines = routines;
    this.module = routines.module;
    this.heapCosts = routines.module.layout.heapCosts;
    this.routine = routine;
    this.returnAffixes = levelCount
      ? ["return r.leave(", levelCount > 1 ? `, ${levelCount});` : ");"]
      : ["return ", ";"];
  }

  emitBody(): Lines {
    const { subject } = this.routine;
    switch (subject.kind) {
      case "struct": {
        const { fields } = subject.struct;
        const members = fields.map((field) => createMember(this.module, field));
        const { lines, values } = this.emitMembers(
          members,
          members.find((_, index) => fields[index].isBoundedByPrevious),
        );
        return [...lines, ...this.emitObject(subject.struct, members, values, this.returnAffixes)];
      }
      case "union":
        return this.emitUnion(subject.union);
      case "array":
        return this.emitArray(subject);
      case "list": {
        const { read } = this.routines.getRoutine({ kind: "struct", struct: subject.struct });
        const heapBytes = this.heapCosts.getStructBytes(subject.struct);
        const link = formatCall("r.link", "items.length", heapBytes, subject.minLength || undefined);
        return [
          `const items${this.module.emitIfTyped(`: ${this.routine.type}`)} = [${subject.minLength ? `${read}(r, 0)` : ""}];`,
          `while (${link}) items.push(${read}(r, items.length));`,
          this.emitReturn("items"),
        ];
      }
      case "box": {
        const test = emitPresenceTest(getObjectBytes(1) + this.heapCosts.getValueBytes(subject.element));
        const value = this.emitMember({ type: subject.element, path: ["value"] });
        return [this.emitReturn(`${test} ? { value: ${value} } : null`)];
      }
      case "plain": {
        const member = { type: subject.type, path: [] };
        if (!toScalar(subject.type)) return [this.emitReturn(this.emitMember(member))];
        const { lines, values } = this.emitMembers([member]);
        return [...lines, this.emitReturn(values[0])];
      }
    }
  }

  private emitReturn(value: string): string {
    return this.returnAffixes.join(value);
  }

  /**
   * Emits an object of `members` and `values` between `head` and `tail`. See xdr/plain.ts for the constructor
   * form.
   */
  private emitObject(
    definition: Struct | Union,
    members: readonly Member[],
    values: Lines,
    [head, tail] = ["", ""],
  ): Lines {
    const keys = members.map(({ path }) => path[path.length - 1]);
    if (!needsLiteral(keys) && this.module.layout.isRepeated(definition)) {
      return formatList(`${head}new ${this.routines.getConstructor(definition, keys)}(`, values, `)${tail}`);
    }
    return formatBracedList(
      head,
      keys.map((key, i) => (key === values[i] ? key : `${key}: ${values[i]}`)),
      tail,
    );
  }

  private emitVariable(member: Member, value: string, check?: (variable: string) => string): ReadCode {
    const variable = this.locals.allocateFieldVariable(getVariableName(member));
    return {
      lines: [`const ${variable} = ${value};`, ...(check ? [check(variable)] : [])],
      values: [variable],
    };
  }

  /** Emits code that decodes `members`. The bound of `boundedMember` is the value of the preceding member. */
  private emitMembers(members: readonly Member[], boundedMember?: Member): ReadCode {
    const fragments: ReadCode[] = [];
    for (const group of groupFlatMembers(this.module, members)) {
      if (Array.isArray(group)) {
        const p = this.locals.allocatePositionVariable();
        fragments.push(
          { lines: this.emitBoundsCheck(group, p), values: [] },
          this.emitFlatMembers(group, new Position(p)),
        );
      } else {
        const bound = group === boundedMember ? fragments.at(-1)?.values.at(-1) : undefined;
        fragments.push(this.emitVariable(group, this.emitMember({ ...group, bound })));
      }
    }
    return concatReadCode(fragments);
  }

  /** Emits one bounds check for all `flatMembers`. The error names the field in which the input ends. */
  private emitBoundsCheck(flatMembers: readonly Member[], p: string): Lines {
    const leaves = flatMembers.flatMap((member) => getScalarMembers(this.module, member));
    const size = getTotalBytes(this.module, flatMembers);
    if (leaves.length === 1) return [`const ${p} = ${formatCall("r.take", size, emitPathStep(leaves[0]))};`];
    const sizes = leaves.map((leaf) => `${emitPathStep(leaf)}: ${getTotalBytes(this.module, [leaf])}`);
    return [
      `const ${p} = r.pos;`,
      ...formatBlock(`if (r.end - ${p} < ${size})`, formatBracedList("throw r.endsAmong(", sizes, ");")),
      `r.pos = ${p} + ${size};`,
    ];
  }

  private emitFlatMembers(members: readonly Member[], start: Position): ReadCode {
    let next = start;
    return concatReadCode(
      members.map((member) => {
        const at = next;
        next = at.addOffset(getTotalBytes(this.module, [member]));
        const scalar = toScalar(member.type);
        if (scalar) return this.emitScalar(scalar, member, `${at}`);
        const children = getChildMembers(this.module, member);
        const { lines, values } = this.emitFlatMembers(children, at);
        const struct = toStruct(member.type) as Struct;
        const object = this.emitObject(struct, children, values);
        if (object.length === 1) return { lines, values: object };
        const variable = this.locals.allocateFieldVariable(getVariableName(member));
        const declaration = this.emitObject(struct, children, values, [`const ${variable} = `, ";"]);
        return { lines: [...lines, ...declaration], values: [variable] };
      }),
    );
  }

  private emitScalar(scalar: Scalar, member: Member, at: string): ReadCode {
    const step = emitPathStep(member);
    const emitUncheckedRead = (value: string): ReadCode => ({ lines: [], values: [value] });
    const word = `view.${scalar.kind === "int" && !scalar.signed ? "getUint32" : "getInt32"}(${at})`;
    const emitCheckedRead = (expected: string, emitInvalidTest: (value: string) => string): ReadCode =>
      this.emitVariable(
        member,
        word,
        (x) =>
          `if (${emitInvalidTest(x)}) throw ${formatCall("r.expected", quoteString(expected), x, at, step)};`,
      );
    switch (scalar.kind) {
      case "bool":
        return this.emitVariable(member, formatCall("r.getBool", at, step));
      case "float":
        return emitUncheckedRead(`view.getFloat32(${at})`);
      case "double":
        return emitUncheckedRead(`view.getFloat64(${at})`);
      case "hyper":
        return emitUncheckedRead(`r.${scalar.signed ? "getHyper" : "getUhyper"}(${at})`);
      case "enum":
        if (scalar.open) return emitUncheckedRead(word);
        return emitCheckedRead(
          `a value of enum ${scalar.name}`,
          (x) => `!${this.routines.getEnumGuard(scalar)}(${x})`,
        );
      case "int": {
        if (scalar.bits === 32) return emitUncheckedRead(word);
        const [min, max] = getIntegerRange(scalar);
        return emitCheckedRead(
          `an integer from ${min} to ${max}`,
          (x) => `${min ? `${x} < ${min} || ` : ""}${x} > ${max}`,
        );
      }
    }
  }

  /** Emits an expression that decodes `member` with its own bounds check. */
  private emitMember(member: Member): string {
    const step = emitPathStep(member);
    const type = resolveTypedefs(member.type);
    const method = getRuntimeMethod(type);
    const subject = getSubject(type);
    if (method)
      return formatCall(
        `r.${method.name}`,
        ...method.sizes.map((size) => member.bound ?? size ?? (step && "0xffffffff")),
        step,
      );
    if (type.kind === "named" && type.definition.kind === "extern") {
      return formatCall("r.value", this.module.names.getCodecName(type.definition), step);
    }
    if (type.kind === "optional" && subject.kind === "plain") {
      const test = emitPresenceTest(this.heapCosts.getValueBytes(type.element), step);
      return `${test} ? ${this.emitMember({ ...member, type: type.element })} : null`;
    }
    return formatCall(this.routines.getRoutine(subject).read, "r", step);
  }

  private emitArray({ element, fixed, size }: Extract<Type, { kind: "array" }>): Lines {
    const { module } = this;
    const item: Member = { type: element, path: [INDEX] };
    const elementBytes = getTotalBytes(module, [item]);
    // Arrays of a recursive type are not preallocated, because each level could declare a length as large as
    // the remaining input.
    const items = this.routine.levelCount
      ? `const items${module.emitIfTyped(`: ${this.routine.type}`)} = [];`
      : `const items = new ${module.getGlobalReference("Array")}${module.emitIfTyped(`<${emitType(module, element)}>`)}(n);`;
    const { outsideArrays } = countEmptyValues(element);
    const isGrowing = this.routine.levelCount > 0;
    const heapBytes = (isGrowing ? GROWING_SLOT_BYTES : SLOT_BYTES) + this.heapCosts.getElementBytes(element);
    const method = fixed ? "r.fixedArray" : "r.array";
    const head = [
      `const n = ${formatCall(method, formatBound(size), elementBytes, Math.max(outsideArrays, 1), heapBytes)};`,
      ...(isGrowing ? [`if (n > 0) r.charge(${ARRAY_GROWTH_BYTES});`] : []),
      items,
    ];
    if (!module.layout.isFlat(element)) {
      return [
        ...head,
        `for (let i = 0; i < n; i++) items[i] = ${this.emitMember(item)};`,
        this.emitReturn("items"),
      ];
    }
    const { lines, values } = this.emitFlatMembers([item], new Position("p"));
    const loop = `for (let i = 0, p = r.take(n * ${elementBytes}); i < n; i++, ${emitAdvance(elementBytes)})`;
    return [...head, ...formatBlock(loop, [...lines, `items[i] = ${values[0]};`]), this.emitReturn("items")];
  }

  private emitUnion(union: Union): Lines {
    const { module } = this;
    const cases = getCases(union);
    const member = createMember(module, union.discriminant);
    const p = this.locals.allocatePositionVariable();
    const checked = this.emitScalar(cases.tag, member, p);
    const { lines, values } =
      checked.lines.length > 0 ? checked : this.emitVariable(member, checked.values[0]);
    const [tag] = values;
    const throwStatement = `throw ${formatCall("r.expected", quoteString(`a case of union ${union.name}`), tag, p, emitPathStep(member))};`;
    const emitArm = (field: Field | undefined, cast = ""): Lines => {
      const members = field ? [createMember(module, field)] : [];
      const values = [tag + cast, ...members.map((each) => this.emitMember(each))];
      const heapBytes = field ? this.heapCosts.getArmBytes(field.type) : 0;
      return [
        ...(heapBytes > 0 ? [`r.charge(${heapBytes});`] : []),
        ...this.emitObject(union, [member, ...members], values, this.returnAffixes),
      ];
    };
    const { defaultArm } = cases;
    const fallback = defaultArm?.closedEnum
      ? [
          `if (!${this.routines.getEnumGuard(defaultArm.closedEnum)}(${tag})) ${throwStatement}`,
          ...emitArm(defaultArm.field, module.emitIfTyped(` as ${emitDefaultTagType(module, cases)}`)),
        ]
      : defaultArm && emitArm(defaultArm.field);
    return [
      ...this.emitBoundsCheck([member], p),
      ...lines,
      ...formatBlock(`switch (${tag})`, [
        ...cases.labelled.flatMap((each) => emitCase(cases, each, emitArm(each.field))),
        ...emitCase(cases, undefined, fallback ?? [throwStatement]),
      ]),
    ];
  }
}
