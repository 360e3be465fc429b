const INITIAL_SLOT_COUNT = 8;
const MAX_SLOT_COUNT = 4096;

/**
 * A map from transaction id to value. Ids are mostly consecutive, so a ring indexed by their low bits rarely
 * has collisions. At this insertion rate a `Map` rehashes in the old generation, and promotes its values.
 */
export class IdTable<T> {
  size = 0;
  private ids: number[] = [];
  private slots: (T | undefined)[] = [];
  private mask = -1;
  /** Values whose slot was taken by a later id. */
  private readonly overflow = new Map<number, T>();

  get(id: number): T | undefined {
    const slot = id & this.mask;
    if (this.size === 0) return undefined;
    return (this.ids[slot] === id ? this.slots[slot] : undefined) ?? this.overflow.get(id);
  }

  /** Replaces any value that has this id. */
  set(id: number, value: T): void {
    if (this.size >= this.slots.length && this.slots.length < MAX_SLOT_COUNT) this.growRing();
    if (this.overflow.size > 0 && this.overflow.delete(id)) this.size--;
    const slot = id & this.mask;
    const existing = this.slots[slot];
    if (existing !== undefined && this.ids[slot] === id) this.size--;
    else if (existing !== undefined) this.overflow.set(this.ids[slot], existing);
    this.ids[slot] = id;
    this.slots[slot] = value;
    this.size++;
  }

  /** Removes the value, and returns it. */
  take(id: number): T | undefined {
    const value = this.get(id);
    if (value === undefined) return undefined;
    const slot = id & this.mask;
    if (this.slots[slot] === value) this.slots[slot] = undefined;
    else this.overflow.delete(id);
    this.size--;
    return value;
  }

  /** Returns a copy of the entries in ascending id order, allowing for 32-bit wraparound. */
  entries(): [number, T][] {
    const entries = [...this.overflow];
    for (const [slot, value] of this.slots.entries())
      if (value !== undefined) entries.push([this.ids[slot], value]);
    return entries.sort(([a], [b]) => (a - b) | 0);
  }

  private growRing(): void {
    const entries = this.entries();
    const length = Math.max(INITIAL_SLOT_COUNT, 2 * this.slots.length);
    this.ids = new Array(length).fill(0);
    this.slots = new Array(length).fill(undefined);
    this.mask = length - 1;
    this.size = 0;
    this.overflow.clear();
    for (const [id, value] of entries) this.set(id, value);
  }
}
