/** Counts what could not be decoded, by reason. */
export class SkipCounters {
  readonly #counts = new Map<string, number>();

  add(reason: string, count = 1): void {
    this.#counts.set(reason, (this.#counts.get(reason) ?? 0) + count);
  }

  /** The reasons and their counts, in the order of first occurrence. */
  entries(): [string, number][] {
    return [...this.#counts];
  }
}
