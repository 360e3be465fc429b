import { getDigestWord } from "./call-digest.ts";

/** The minimum time for which a call is retained after it finished or was last resent. */
export const RETENTION_MS = 60_000;
export const GENERATION_MS = 15_000;

/** A slot is 96 bits of a digest, the lowest three of which are replaced by flags. */
const SLOT_WORDS = 3;
const [OCCUPIED, REPLIED, RESENT, FLAGS] = [1, 2, 4, 7];
const MAX_LOAD_FACTOR = 0.85;

/** The calls of one interval: a hash table with linear probing, outside the JavaScript heap. */
class Generation {
  readonly endsAt: number;
  slots = new Int32Array(256 * SLOT_WORDS);
  size = 0;

  constructor(endsAt: number) {
    this.endsAt = endsAt;
  }

  /** Returns the offset of the slot that contains these three words, or else of the empty slot where they belong. */
  findSlot(first: number, second: number, third: number): number {
    const { slots } = this;
    const mask = slots.length / SLOT_WORDS - 1;
    for (let index = second & mask; ; index = (index + 1) & mask) {
      const offset = index * SLOT_WORDS;
      if (slots[offset] === 0) return offset;
      const isMatch = slots[offset + 1] === second && slots[offset + 2] === third;
      if (isMatch && (slots[offset] | FLAGS) === (first | FLAGS)) return offset;
    }
  }

  insertSlot(first: number, second: number, third: number): void {
    if (this.size * SLOT_WORDS >= this.slots.length * MAX_LOAD_FACTOR) {
      const previous = this.slots;
      this.slots = new Int32Array(2 * previous.length);
      this.size = 0;
      this.copySlots(previous, OCCUPIED, 0);
    }
    const offset = this.findSlot(first, second, third);
    this.slots[offset] = first;
    this.slots[offset + 1] = second;
    this.slots[offset + 2] = third;
    this.size++;
  }

  copySlots(source: Int32Array, requiredFlag: number, clearedFlag: number): void {
    for (let offset = 0; offset < source.length; offset += SLOT_WORDS) {
      if (source[offset] & requiredFlag)
        this.insertSlot(source[offset] & ~clearedFlag, source[offset + 1], source[offset + 2]);
    }
  }
}

/** The set of completed calls, keyed by digest. Entries are removed only by expiry. */
export class CallHistory {
  /** The generations, in ascending order of `endsAt`. */
  private readonly generations: Generation[] = [];

  get size(): number {
    return this.generations.reduce((sum, { size }) => sum + size, 0);
  }

  addCall(digest: string, hasReplied: boolean, time: number): void {
    const first = (getDigestWord(digest, 0) & ~FLAGS) | OCCUPIED | (hasReplied ? REPLIED : 0);
    this.getCurrentGeneration(time).insertSlot(first, getDigestWord(digest, 1), getDigestWord(digest, 2));
  }

  /** Renews the retention of a call, and returns whether it had a reply. Undefined for an unknown call. */
  renewCall(digest: string): boolean | undefined {
    const [first, second, third] = [
      getDigestWord(digest, 0),
      getDigestWord(digest, 1),
      getDigestWord(digest, 2),
    ];
    for (const generation of this.generations) {
      const offset = generation.findSlot(first, second, third);
      if (generation.slots[offset] === 0) continue;
      generation.slots[offset] |= RESENT;
      return (generation.slots[offset] & REPLIED) !== 0;
    }
    return undefined;
  }

  removeExpired(time: number): void {
    while (this.generations.length > 0 && this.generations[0].endsAt + RETENTION_MS <= time) {
      const { slots } = this.generations.shift() as Generation;
      this.getCurrentGeneration(time).copySlots(slots, RESENT, RESENT);
    }
  }

  private getCurrentGeneration(time: number): Generation {
    const last = this.generations.at(-1);
    if (last && time < last.endsAt) return last;
    const generation = new Generation(time + GENERATION_MS);
    this.generations.push(generation);
    return generation;
  }
}
