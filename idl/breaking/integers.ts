import { type Declared, type Enum, getIntegerRange, resolveTypedefs, type Type } from "../schema.ts";
import { getMemberSite, type Report, type Site } from "./finding.ts";
import { formatType } from "./layout.ts";

type Numbered = Pick<Declared, "name"> & { readonly value: number };

export function toEnum(type: Type): Enum | undefined {
  const target = resolveTypedefs(type);
  return target.kind === "named" && target.definition.kind === "enum" ? target.definition : undefined;
}

/** The valid values of a four-byte type: the set `only` if present, or else the range `min` to `max`. */
interface Domain {
  readonly min: number;
  readonly max: number;
  readonly only?: ReadonlySet<number>;
}

export function getDomain(type: Type): Domain {
  const target = resolveTypedefs(type);
  if (target.kind === "bool") return { min: 0, max: 1, only: new Set([0, 1]) };
  if (target.kind === "int") {
    const [min, max] = getIntegerRange(target);
    return { min, max };
  }
  const declared = toEnum(target);
  const only = declared?.open === false ? new Set(declared.members.map(({ value }) => value)) : undefined;
  return { min: -(2 ** 31), max: 2 ** 31 - 1, only };
}

export function hasValue({ min, max, only }: Domain, value: number): boolean {
  return only ? only.has(value) : min <= value && value <= max;
}

/** Maps the old value of each renumbered member to the member of the same name in `updated`. */
export function findRenumberedMembers<T extends Numbered>(
  old: readonly Numbered[],
  updated: readonly T[],
): Map<number, T> {
  const byName = new Map(updated.map((member) => [member.name, member]));
  return new Map(
    old.flatMap(({ name, value }) => {
      const member = byName.get(name);
      return member && member.value !== value ? [[value, member]] : [];
    }),
  );
}

/** Reports incompatibilities between two types that are each an int, a bool or an enum. */
export function compareIntegers(old: Type, updated: Type, site: Site, report: Report): void {
  const [oldEnum, newEnum] = [toEnum(old), toEnum(updated)];
  if (oldEnum && newEnum) {
    compareEnums(oldEnum, newEnum, site, report);
    return;
  }
  const [oldDomain, newDomain] = [getDomain(old), getDomain(updated)];
  const isSubset = oldDomain.only
    ? [...oldDomain.only].every((value) => hasValue(newDomain, value))
    : !newDomain.only && newDomain.min <= oldDomain.min && oldDomain.max <= newDomain.max;
  const [a, b] = [resolveTypedefs(old), resolveTypedefs(updated)];
  const isSignChange = a.kind === "int" && b.kind === "int" && a.signed !== b.signed;
  // A plain `char` accepts signed and unsigned encodings, but decodes half of the values differently.
  if (isSubset && !(isSignChange && b.signed === "either")) return;
  const rule = isSignChange && a.bits <= b.bits ? "sign-changed" : "range-narrowed";
  report(site, rule, `was ${formatType(old)}, and is now ${formatType(updated)}`);
}

function compareEnums(old: Enum, updated: Enum, site: Site, report: Report): void {
  if (old.open && !updated.open) report(site, "range-narrowed", "is no longer open");
  const moved = findRenumberedMembers(old.members, updated.members);
  for (const [value, member] of moved) {
    report(getMemberSite(site, member), "number-changed", `was ${value}, and is now ${member.value}`);
  }
  const handledValues = new Set([...moved.keys(), ...updated.members.map(({ value }) => value)]);
  for (const { name, value } of old.members) {
    if (!handledValues.has(value))
      report(site, "enumerator-removed", `no longer has enumerator ${name} (${value})`);
    handledValues.add(value);
  }
}
