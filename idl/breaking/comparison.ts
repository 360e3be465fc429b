import { formatLocation } from "../diagnostics.ts";
import { resolveTypedefs, type Schema, type Type, type TypeDefinition, toStruct } from "../schema.ts";
import { alignSlots } from "./align.ts";
import type { Finding, Report, Site } from "./finding.ts";
import { compareIntegers } from "./integers.ts";
import { formatType, getFamily, getFieldSlots, getFlatWidth, type Slot } from "./layout.ts";
import { compareChoices, toChoice } from "./unions.ts";

/** The type definitions of both schemas, indexed by name. */
export type TypeNames = Record<"old" | "updated", ReadonlyMap<string, TypeDefinition>>;

export function indexTypeNames(old: Schema, updated: Schema): TypeNames {
  const indexTypes = ({ types }: Schema) => new Map(types.map((type) => [type.name, type]));
  return { old: indexTypes(old), updated: indexTypes(updated) };
}

/** Returns the typedefs through which `type` resolves, followed by the final definition. */
function getDefinitionChain(type: Type): TypeDefinition[] {
  if (type.kind !== "named") return [];
  const { definition } = type;
  return definition.kind === "typedef" ? [definition, ...getDefinitionChain(definition.type)] : [definition];
}

/** Traverses old and updated types in parallel, and collects the differences in their wire formats. */
export class Comparison {
  /** The old definitions that the traversal has visited. */
  readonly visitedDefinitions = new Set<TypeDefinition>();
  private readonly names: TypeNames;
  private readonly findingsByKey = new Map<string, Finding>();
  private readonly visited = new Map<Type | TypeDefinition, Map<Type | TypeDefinition, Set<string>>>();
  private readonly pending: (readonly [Slot, Slot])[] = [];

  constructor(names: TypeNames) {
    this.names = names;
  }

  get findings(): Finding[] {
    return [...this.findingsByKey.values()];
  }

  readonly report: Report = (site, cause, text) => {
    const { location, label, isRetyped } = site;
    const finding = { rule: site.rule ?? cause, location, message: `${label} ${text}` };
    const key = `${formatLocation(location)} ${isRetyped ? label : finding.message}`;
    if (!this.findingsByKey.has(key)) this.findingsByKey.set(key, finding);
  };

  /** Compares two slot sequences that belong to `site`, and every type that they reference. */
  compare(old: readonly Slot[], updated: readonly Slot[], site: Site): void {
    this.compareSequences(old, updated, site);
    // Uses a queue, because recursion over a long chain of optionals could overflow the stack.
    for (const [before, after] of this.pending) this.compareSlots(before, after);
    this.pending.length = 0;
  }

  private markVisited(slots: readonly Slot[]): void {
    for (const definition of slots.flatMap(({ type }) => getDefinitionChain(type)))
      this.visitedDefinitions.add(definition);
  }

  private compareSequences(old: readonly Slot[], updated: readonly Slot[], site: Site): void {
    const { pairs, removed, added, swapped, flattened } = alignSlots(old, updated);
    this.markVisited(flattened);
    if (swapped) this.report(swapped[0].site, "field-order", `now precedes ${swapped[1].name}`);
    for (const { name, type } of removed)
      this.report(site, "field-removed", `no longer has ${name ?? formatType(type)}`);
    for (const slot of added) this.report(slot.site, "field-added", `is new (${formatType(slot.type)})`);
    for (const pair of pairs) this.pending.push(pair);
  }

  private compareSlots(old: Slot, updated: Slot): void {
    const [oldChain, newChain] = [getDefinitionChain(old.type), getDefinitionChain(updated.type)];
    this.markVisited([old]);
    const site = this.attributeChange(oldChain, newChain, updated.site);
    const [a, b] = [resolveTypedefs(old.type), resolveTypedefs(updated.type)];
    if (!this.isFirstVisit(a, b, site)) return;

    const [oldStruct, newStruct] = [toStruct(a), toStruct(b)];
    const isRegrouped = [a, b].some((type) => ["struct", "fixed-array"].includes(getFamily(type)));
    if (oldStruct && newStruct)
      this.compareSequences(getFieldSlots(oldStruct, site), getFieldSlots(newStruct, site), site);
    else if (isRegrouped && this.tryCompareRegrouped(a, b, site)) return;
    else if (getFamily(a) === getFamily(b)) this.compareSameFamily(a, b, site);
    else this.report(site, "type-changed", `was ${formatType(a)}, and is now ${formatType(b)}`);
  }

  /**
   * If the types differ only in grouping into structs or fixed arrays, enqueues their members and returns
   * true.
   */
  private tryCompareRegrouped(old: Type, updated: Type, site: Site): boolean {
    if (getFlatWidth(old) !== getFlatWidth(updated)) return false;
    const { pairs, flattened } = alignSlots([{ type: old, site }], [{ type: updated, site }]);
    if (flattened.length === 0) return false;
    for (const pair of pairs) this.pending.push(pair);
    this.markVisited(flattened);
    return true;
  }

  private compareSameFamily(old: Type, updated: Type, site: Site): void {
    const change = `was ${formatType(old)}, and is now ${formatType(updated)}`;
    if (getFamily(old) === "integer") compareIntegers(old, updated, site, this.report);
    else if (old.kind === "hyper" && updated.kind === "hyper") {
      if (old.signed !== updated.signed) this.report(site, "sign-changed", change);
    } else if (("size" in old || "element" in old) && ("size" in updated || "element" in updated)) {
      const [was, is] = [old, updated].map((type) => ("size" in type ? type.size : 1));
      const isFixed = "fixed" in old && old.fixed;
      if (isFixed ? is !== was : is < was)
        this.report(site, isFixed ? "size-changed" : "bound-tightened", change);
      if ("element" in old && "element" in updated) {
        this.pending.push([
          { type: old.element, site },
          { type: updated.element, site },
        ]);
      }
    } else if (getFamily(old) === "choice") {
      const [was, is] = [toChoice(old, site), toChoice(updated, site)];
      if (was && is) for (const pair of compareChoices(was, is, site, this.report)) this.pending.push(pair);
      else this.report(site, "type-changed", change);
    }
  }

  /** Attributes a change to the innermost definition in both chains, so that the change is reported once. */
  private attributeChange(
    oldChain: readonly TypeDefinition[],
    newChain: readonly TypeDefinition[],
    use: Site,
  ): Site {
    const { old, updated } = this.names;
    const hasRemovedType = oldChain.some(({ name }) => !updated.has(name));
    const shared = newChain.findLast(({ name }) =>
      old.has(name) ? oldChain.some((definition) => definition.name === name) : hasRemovedType,
    );
    const site = shared ? { location: shared.location, label: shared.name } : use;
    const last = newChain.at(-1);
    if (site.isRetyped || !last || last === shared || last.kind === "typedef") return site;
    const before = oldChain.at(-1);
    if (before?.kind !== last.kind) return site;
    const label = `${site.label} was ${before.name}, and is now ${last.name}, which differs:`;
    return { location: site.location, label, rule: site.rule ?? "type-changed", isRetyped: true };
  }

  private isFirstVisit(old: Type, updated: Type, site: Site): boolean {
    const [a, b] = [old, updated].map((type) => (type.kind === "named" ? type.definition : type));
    const counterparts = this.visited.getOrInsertComputed(a, () => new Map());
    const locations = counterparts.getOrInsertComputed(b, () => new Set());
    const location = formatLocation(site.location);
    if (locations.has(location)) return false;
    locations.add(location);
    return true;
  }
}
