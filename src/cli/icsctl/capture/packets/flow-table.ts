import type { Endpoints } from "./endpoints.ts";

/** An element of a `FlowTable`, and of the `LinkedQueue` by which its owner evicts. */
export class FlowEntry<Value> {
  readonly key: Int32Array;
  readonly hash: number;
  readonly value: Value;
  nextInChain: FlowEntry<Value> | undefined;
  previous: FlowEntry<Value> | undefined;
  next: FlowEntry<Value> | undefined;

  constructor(endpoints: Endpoints, value: Value) {
    this.key = endpoints.createKey();
    this.hash = endpoints.computeHash();
    this.value = value;
  }
}

/** A hash table by endpoints, whose lookups allocate nothing. Its owner bounds it. */
export class FlowTable<Value> {
  readonly #chains = new Map<number, FlowEntry<Value>>();
  readonly #isBidirectional: boolean;

  /** If `isBidirectional`, an entry is also found by the opposite direction of its key. */
  constructor({ isBidirectional }: { isBidirectional: boolean }) {
    this.#isBidirectional = isBidirectional;
  }

  findEntry(endpoints: Endpoints): FlowEntry<Value> | undefined {
    for (let entry = this.#chains.get(endpoints.computeHash()); entry; entry = entry.nextInChain) {
      if (endpoints.matchesKey(entry.key, false)) return entry;
      if (this.#isBidirectional && endpoints.matchesKey(entry.key, true)) return entry;
    }
    return undefined;
  }

  addEntry(endpoints: Endpoints, value: Value): FlowEntry<Value> {
    const entry = new FlowEntry(endpoints, value);
    entry.nextInChain = this.#chains.get(entry.hash);
    this.#chains.set(entry.hash, entry);
    return entry;
  }

  removeEntry(entry: FlowEntry<Value>): void {
    for (let other = this.#chains.get(entry.hash); other; other = other.nextInChain) {
      if (other.nextInChain !== entry) continue;
      other.nextInChain = entry.nextInChain;
      return;
    }
    if (entry.nextInChain) this.#chains.set(entry.hash, entry.nextInChain);
    else this.#chains.delete(entry.hash);
  }
}
