import { type Arm, resolveTypedefs, type Type, type Union } from "../schema.ts";
import { getMemberSite, type Report, type Site } from "./finding.ts";
import { findRenumberedMembers, getDomain, hasValue, toEnum } from "./integers.ts";
import type { Slot } from "./layout.ts";

type Choice = Pick<Union, "discriminant" | "arms">;

/**
 * Returns `type` as a union. An optional, or an array with bound 1, converts to the equivalent bool union.
 */
export function toChoice(type: Type, { location }: Site): Choice | undefined {
  const target = resolveTypedefs(type);
  if (target.kind === "named" && target.definition.kind === "union") return target.definition;
  if (target.kind !== "optional" && !(target.kind === "array" && target.size === 1)) return undefined;
  return {
    discriminant: { name: "(flag)", location, type: { kind: "bool" } },
    arms: [
      { labels: [{ value: 0 }] },
      { labels: [{ value: 1 }], field: { name: "(value)", location, type: target.element } },
    ],
  };
}

function indexArms({ arms }: Choice) {
  const labelled = new Map(arms.flatMap((arm) => arm.labels.map(({ value }) => [value, arm])));
  const fallback = arms.find(({ labels }) => labels.length === 0);
  const labels = arms
    .flatMap((arm) => arm.labels)
    .flatMap(({ name, value }) => (name ? { name, value } : []));
  return { labelled, fallback, labels, getArm: (value: number) => labelled.get(value) ?? fallback };
}

/**
 * Reports the cases of `old` that `updated` removes or renumbers. Returns the slot pairs still to be
 * compared.
 */
export function compareChoices(old: Choice, updated: Choice, site: Site, report: Report): [Slot, Slot][] {
  const [oldIndex, newIndex] = [indexArms(old), indexArms(updated)];
  const [oldTags, newTags] = [getDomain(old.discriminant.type), getDomain(updated.discriminant.type)];
  const [oldEnum, newEnum] = [toEnum(old.discriminant.type), toEnum(updated.discriminant.type)];
  const movedByEnum = findRenumberedMembers(oldEnum?.members ?? [], newEnum?.members ?? []);
  const movedLabels = findRenumberedMembers(oldIndex.labels, newIndex.labels);
  const labelNames = new Map(
    [...(oldEnum?.members ?? []), ...oldIndex.labels].map(({ name, value }) => [value, name]),
  );
  const newByName = new Map(updated.arms.flatMap((arm) => (arm.field ? [[arm.field.name, arm]] : [])));
  const createSlot = (field: Choice["discriminant"]): Slot => ({
    type: field.type,
    site: getMemberSite(site, field),
  });
  const pairs: [Slot, Slot][] = [[createSlot(old.discriminant), createSlot(updated.discriminant)]];

  const compareArms = (label: string, before: Arm, after: Arm | undefined): void => {
    const [a, b] = [before.field, after?.field];
    if (!after && before === oldIndex.fallback)
      report(site, "default-removed", "no longer has a default arm");
    else if (!after) report(site, "arm-removed", `no longer has ${label}`);
    else if (a && b) pairs.push([createSlot(a), createSlot(b)]);
    else if (a) report(site, "field-removed", `no longer has ${a.name} in ${label}`);
    else if (b) report(createSlot(b).site, "field-added", "replaces a void arm");
  };
  /** Returns the updated arm with the field name of `arm`, if that arm has none of the old case values. */
  const findMovedArm = (arm: Arm): Arm | undefined => {
    const sameNamedArm = arm.field && newByName.get(arm.field.name);
    const hasSameCase = arm.labels.some(
      ({ value }) => newIndex.getArm(movedByEnum.get(value)?.value ?? value) === sameNamedArm,
    );
    return arm.labels.length === 0 || hasSameCase ? undefined : sameNamedArm;
  };
  const movedArms = new Map(old.arms.map((arm) => [arm, findMovedArm(arm)]));

  for (const value of oldTags.only ?? new Set([...oldIndex.labelled.keys(), ...newIndex.labelled.keys()])) {
    const before = oldIndex.getArm(value);
    // A change of the tag value is reported by the comparison of the discriminants.
    const tag = movedByEnum.get(value)?.value ?? value;
    if (!before || !hasValue(oldTags, value) || !hasValue(newTags, tag)) continue;
    const label = `case ${labelNames.get(value) ?? value}`;
    const movedField = movedArms.get(before)?.field;
    const movedLabel = movedByEnum.has(value) ? undefined : movedLabels.get(value);
    if (movedLabel) report(site, "number-changed", `${label} was ${value}, and is now ${movedLabel.value}`);
    else if (movedField) report(createSlot(movedField).site, "number-changed", `is no longer ${label}`);
    else compareArms(before === oldIndex.fallback ? "the default" : label, before, newIndex.getArm(tag));
  }
  if (oldIndex.fallback && !oldTags.only) compareArms("the default", oldIndex.fallback, newIndex.fallback);
  return pairs;
}
