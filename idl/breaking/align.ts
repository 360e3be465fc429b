import { resolveTypedefs, toStruct } from "../schema.ts";
import { getFamily, getFieldSlots, getFlatWidth, type Slot } from "./layout.ts";

/** Limits flattening, because the field count of nested structs can double at each level. */
const MAX_FLATTENED_SLOTS = 10_000;

type Pair = readonly [old: Slot, updated: Slot];

/** The correspondence between the slots of an old sequence and those of an updated sequence. */
interface Alignment {
  readonly pairs: readonly Pair[];
  readonly removed: readonly Slot[];
  readonly added: readonly Slot[];
  /** Two updated slots whose order is reversed from the old sequence. */
  readonly swapped?: readonly [Slot, Slot];
  /** The struct and fixed-array slots that were replaced by their members. */
  readonly flattened: readonly Slot[];
}

/** Pairs slots by position if their wire layouts match, and otherwise by name. */
export function alignSlots(old: readonly Slot[], updated: readonly Slot[]): Alignment {
  const byName = alignByName(old, updated);
  return (byName.swapped ? undefined : alignByPosition(old, updated)) ?? byName;
}

function flattenSlot({ type, site }: Slot): Slot[] | undefined {
  const struct = toStruct(type);
  if (struct)
    return getFieldSlots(struct, site.isRetyped ? site : { location: struct.location, label: struct.name });
  const array = resolveTypedefs(type);
  if (array.kind !== "array" || !array.fixed || array.size > MAX_FLATTENED_SLOTS) return undefined;
  return Array.from({ length: array.size }, () => ({ type: array.element, site }));
}

function hasWireBytes({ type }: Slot): boolean {
  return getFlatWidth(type) > 0;
}

function isCompound({ type }: Slot): boolean {
  return ["struct", "fixed-array"].includes(getFamily(type));
}

function isCompatible({ type: old }: Slot, { type: updated }: Slot): boolean {
  if (getFamily(old) !== getFamily(updated) || getFlatWidth(old) !== getFlatWidth(updated)) return false;
  const [a, b] = [resolveTypedefs(old), resolveTypedefs(updated)];
  return a.kind !== "array" || b.kind !== "array" || !a.fixed || a.size === b.size;
}

function alignByPosition(old: readonly Slot[], updated: readonly Slot[]): Alignment | undefined {
  const [oldStack, newStack] = [old, updated].map((slots) => slots.filter(hasWireBytes).reverse());
  const pairs: Pair[] = [];
  const flattened: Slot[] = [];
  let flattenedCount = 0;
  while (oldStack.length > 0 && newStack.length > 0) {
    const [a, b] = [oldStack[oldStack.length - 1], newStack[newStack.length - 1]];
    if (isCompatible(a, b)) {
      pairs.push([a, b]);
      oldStack.pop();
      newStack.pop();
      continue;
    }
    const shouldFlattenOld = isCompound(a) && getFlatWidth(a.type) >= getFlatWidth(b.type);
    const [slot, slots] = shouldFlattenOld ? [a, oldStack] : [b, newStack];
    const parts = flattenSlot(slot);
    flattenedCount += parts?.length ?? 0;
    if (!parts || flattenedCount > MAX_FLATTENED_SLOTS) return undefined;
    flattened.push(slot);
    slots.splice(-1, 1, ...parts.filter(hasWireBytes).reverse());
  }
  if (oldStack.length > 0 || newStack.length > 0) return undefined;
  const renamed = pairs.filter(([a, b]) => a.name !== b.name);
  const replacedNames = getSlotNames(renamed.map(([a]) => a));
  const hasMoved = renamed.some(([, b]) => replacedNames.has(b.name));
  return hasMoved ? undefined : { pairs, removed: [], added: [], flattened };
}

function getSlotNames(slots: readonly Slot[]): Set<string | undefined> {
  return new Set(slots.flatMap(({ name }) => name ?? []));
}

/** Flattens each struct that exists only in `slots` and has a field that is a top-level slot of `other`. */
function flattenNewStructs(slots: readonly Slot[], other: readonly Slot[], flattened: Slot[]): Slot[] {
  const [ownNames, otherNames] = [getSlotNames(slots), getSlotNames(other)];
  const isUngrouped = ({ name }: { name: string }): boolean => otherNames.has(name) && !ownNames.has(name);
  return slots.filter(hasWireBytes).flatMap((slot) => {
    if (otherNames.has(slot.name) || !toStruct(slot.type)?.fields.some(isUngrouped)) return slot;
    flattened.push(slot);
    return flattenSlot(slot) ?? slot;
  });
}

function alignByName(oldSlots: readonly Slot[], newSlots: readonly Slot[]): Alignment {
  const flattened: Slot[] = [];
  const [old, updated] = [
    flattenNewStructs(oldSlots, newSlots, flattened),
    flattenNewStructs(newSlots, oldSlots, flattened),
  ];
  const [oldNames, newNames] = [indexByName(old), indexByName(updated)];
  const [before, after] = [
    splitAtCommonNames(old, oldNames, newNames),
    splitAtCommonNames(updated, newNames, oldNames),
  ];
  const pairs: Pair[] = [];
  const removed: Slot[] = [];
  const added: Slot[] = [];
  for (const [name, oldSegment] of before) {
    const newSegment = after.get(name) ?? [];
    // Pairing by compatibility keeps a slot matched when an adjacent slot of another type family is added or
    // removed.
    while (oldSegment.length > 0 && newSegment.length > 0) {
      const hasSameName = name !== undefined && oldSegment[0].name === name;
      const isPair =
        hasSameName || oldSegment.length === newSegment.length || isCompatible(oldSegment[0], newSegment[0]);
      if (isPair) pairs.push([oldSegment.shift() as Slot, newSegment.shift() as Slot]);
      else if (oldSegment.length > newSegment.length) removed.push(oldSegment.shift() as Slot);
      else added.push(newSegment.shift() as Slot);
    }
    removed.push(...oldSegment);
    added.push(...newSegment);
  }
  const [oldOrder, newOrder] = [[...before.keys()], [...after.keys()]];
  const mismatchIndex = oldOrder.findIndex((name, index) => name !== newOrder[index]);
  const swapped =
    mismatchIndex < 0
      ? undefined
      : ([newNames.get(newOrder[mismatchIndex]), newNames.get(oldOrder[mismatchIndex])] as [Slot, Slot]);
  return { pairs, removed, added, swapped, flattened };
}

type SlotsByName = Map<string | undefined, Slot>;

/** Maps each name to the first slot with that name. */
function indexByName(slots: readonly Slot[]): SlotsByName {
  return new Map(slots.toReversed().flatMap((slot) => (slot.name === undefined ? [] : [[slot.name, slot]])));
}

/** Splits `slots` before each name that both sequences contain. The first segment has the key `undefined`. */
function splitAtCommonNames(
  slots: readonly Slot[],
  own: SlotsByName,
  other: SlotsByName,
): Map<string | undefined, Slot[]> {
  let segment: Slot[] = [];
  const segments = new Map<string | undefined, Slot[]>([[undefined, segment]]);
  for (const slot of slots) {
    if (own.get(slot.name) === slot && other.has(slot.name)) {
      segment = [];
      segments.set(slot.name, segment);
    }
    segment.push(slot);
  }
  return segments;
}
