import { createHash } from "node:crypto";

/** A deterministic pseudorandom generator with a string seed. */
export class Random {
  private readonly seed: string;
  private counter = 0;

  constructor(seed: string) {
    this.seed = seed;
  }

  /** Returns an integer from `low` to `high`, inclusive. */
  nextInteger(low: number, high: number): number {
    const digest = createHash("sha256")
      .update(`${this.seed} ${this.counter++}`)
      .digest();
    return low + (digest.readUInt32BE() % (high - low + 1));
  }

  pickElement<Item>(items: readonly Item[]): Item {
    return items[this.nextInteger(0, items.length - 1)];
  }

  shuffle<Item>(items: readonly Item[]): Item[] {
    const remaining = [...items];
    return items.flatMap(() => remaining.splice(this.nextInteger(0, remaining.length - 1), 1));
  }
}
