import { suggestName } from "../../xdr/suggest.ts";
import type { Diagnostics } from "../diagnostics.ts";
import type { Scoped } from "../parse/parser.ts";
import type { Mark, ServiceNode } from "../parse/syntax.ts";
import type { Token } from "../parse/token.ts";
import {
  type Enum,
  type Procedure,
  type Program,
  resolveTypedefs,
  type Type,
  type Typedef,
} from "../schema.ts";
import type { Draft, Scope } from "./names.ts";
import type { Programs } from "./programs.ts";
import { INVALID, type Types } from "./types.ts";
import type { Range, Values } from "./values.ts";

/** The channels available to services. ICS reserves channels 0 to 7. */
const CHANNELS: Range = [8, 63];

interface Checked {
  readonly types: Types;
  readonly values: Values;
  readonly programs: Programs;
  readonly skipped: ReadonlySet<string>;
  readonly diagnostics: Diagnostics;
}

/** Applies the settings of `.svc` files to the defined programs and types. */
export function applyServices(definitions: readonly Scoped[], checked: Checked): void {
  const { types, values, programs, skipped, diagnostics } = checked;
  const channelOwners = new Map<number, Program>();
  // Inline types have no name in the source, so a `.svc` file references them by their generated name.
  const byFinalName = new Map(types.definitions.map((definition) => [definition.name, definition]));
  const byteTypedefs: [Draft<Typedef>, number][] = [];

  function markType(mark: "open" | "bytes", name: Token, scope: Scope): void {
    const definition = byFinalName.get(name.text);
    const type: Type =
      definition && scope.length === 0 ? { kind: "named", definition } : types.findType(name, scope);
    const target = resolveTypedefs(type);
    if (target === INVALID) return;
    if (mark === "open" && target.kind === "named" && target.definition.kind === "enum") {
      (target.definition as Draft<Enum>).open = true;
    } else if (mark === "bytes" && target.kind === "string" && type.kind === "named") {
      byteTypedefs.push([type.definition as Draft<Typedef>, target.size]);
    } else {
      diagnostics.report(
        name,
        `cannot mark '${name.text}' as ${mark}: expected ${mark === "open" ? "an enum" : "a string type"}`,
      );
    }
  }

  function markProcedures(
    mark: Mark,
    name: Token,
    procedures: ReadonlyMap<string, Draft<Procedure>[]>,
  ): void {
    const found = procedures.get(name.text);
    if (!found)
      diagnostics.report(name, `unknown procedure '${name.text}'`, suggestName(name.text, procedures.keys()));
    for (const procedure of found ?? []) {
      procedure[mark] = true;
      if (mark === "oneway" && procedure.result) {
        diagnostics.report(
          name,
          `'${name.text}' cannot be oneway, because the result type is not void`,
          "oneway requires the result type void",
        );
      }
    }
  }

  function configureService({ name, settings }: ServiceNode, scope: Scope): void {
    const [symbol, conflicting] =
      programs.table.findVisible(scope, name.text) ?? programs.table.findInAnyScope(name.text) ?? [];
    if (conflicting)
      diagnostics.report(
        name,
        `program '${name.text}' is ambiguous`,
        "qualify the program name as NAMESPACE::NAME",
      );
    if (!symbol && !skipped.has(name.text)) {
      const hint =
        suggestName(name.text, programs.table.getNames()) ??
        "a service block must name a program that a .x file defines";
      diagnostics.report(name, `unknown program '${name.text}'`, hint);
    }
    if (!symbol) return;
    const { program } = symbol;
    const procedures = new Map<string, Procedure[]>();
    for (const procedure of program.versions.flatMap((version) => version.procedures)) {
      procedures.getOrInsert(procedure.name, []).push(procedure);
    }
    for (const setting of settings) {
      if (setting.kind !== "channel") {
        for (const procedure of setting.names) markProcedures(setting.kind, procedure, procedures);
        continue;
      }
      const channel = values.evaluateInteger(setting.value, { scope }, "a channel", CHANNELS);
      if (channel === undefined || channel === program.channel) continue;
      const owner = program.channel ? program : channelOwners.get(channel);
      if (owner) diagnostics.report(setting.value[0], `'${owner.name}' already has channel ${owner.channel}`);
      else channelOwners.set(channel, Object.assign(program, { channel }));
    }
  }

  for (const { definition, namespaces } of definitions) {
    if (definition.kind === "service") configureService(definition, namespaces);
    if (definition.kind === "open" || definition.kind === "bytes") {
      for (const name of definition.names) markType(definition.kind, name, namespaces);
    }
  }
  // Replaces the types last, so that both a string type and its alias can be marked `bytes`.
  for (const [typedef, size] of byteTypedefs) typedef.type = { kind: "opaque", fixed: false, size };
}
