/** The limits of one table. */
export const MAX_ENTRY_COUNT = 65_536;
export const MAX_TABLE_BYTES = 256 * 1024 * 1024;

export interface Entry {
  /** The time of the last message. */
  timeUs: number;
  byteCount: number;
}

/** A map, oldest entry first, that is bounded in count, bytes and age. */
export class ExpiringTable<Value extends Entry> {
  readonly entries = new Map<string, Value>();
  private byteCount = 0;
  private readonly maxAgeUs: number;
  private readonly onExpire: (value: Value, isEvicted: boolean) => void;

  constructor(maxAgeUs: number, onExpire: (value: Value, isEvicted: boolean) => void) {
    this.maxAgeUs = maxAgeUs;
    this.onExpire = onExpire;
  }

  /** `key` must not be in the table. */
  addEntry(key: string, value: Value): void {
    // Evicts in batches, since each new iterator first passes over the deleted entries.
    if (this.isFull(1)) this.expireWhile(() => this.isFull(7 / 8), true);
    this.entries.set(key, value);
    this.byteCount += value.byteCount;
  }

  removeEntry(key: string): Value | undefined {
    const value = this.entries.get(key);
    if (!value) return undefined;
    this.entries.delete(key);
    this.byteCount -= value.byteCount;
    return value;
  }

  expireEntries(timeUs: number): void {
    this.expireWhile((value) => timeUs - value.timeUs > this.maxAgeUs, false);
  }

  private isFull(fraction: number): boolean {
    return this.entries.size >= fraction * MAX_ENTRY_COUNT || this.byteCount >= fraction * MAX_TABLE_BYTES;
  }

  private expireWhile(shouldExpire: (value: Value) => boolean, isEvicted: boolean): void {
    for (const [key, value] of this.entries) {
      if (!shouldExpire(value)) return;
      this.removeEntry(key);
      this.onExpire(value, isEvicted);
    }
  }
}
