import type { Flow } from "./sink.ts";

/** An endpoint is four words of address, then a word with the IP version and the port. */
const ENDPOINT_WORDS = 5;
const PORT_INDEX = 4;
/** Random, so that a crafted capture cannot put all of its flows into one hash chain. */
const HASH_SEED = (Math.random() * 2 ** 32) | 0;

/** The source and destination of a packet as integers, so that a lookup needs no string. */
export class Endpoints {
  readonly #words = new Int32Array(2 * ENDPOINT_WORDS);
  #ipVersion = 4;

  /** Reads the source address at `offset`, and the destination address that follows it. */
  readAddresses(view: DataView, offset: number, ipVersion: 4 | 6): void {
    const wordCount = ipVersion === 4 ? 1 : 4;
    for (let index = 0; index < PORT_INDEX; index++) {
      const isUsed = index < wordCount;
      this.#words[index] = isUsed ? view.getInt32(offset + 4 * index) : 0;
      this.#words[ENDPOINT_WORDS + index] = isUsed ? view.getInt32(offset + 4 * (wordCount + index)) : 0;
    }
    this.#ipVersion = ipVersion;
  }

  /** Each port has at most 24 bits. */
  setPorts(sourcePort: number, destinationPort: number): void {
    this.#words[PORT_INDEX] = (this.#ipVersion << 24) | sourcePort;
    this.#words[ENDPOINT_WORDS + PORT_INDEX] = (this.#ipVersion << 24) | destinationPort;
  }

  /** Returns the same value for both directions. It has 30 bits, so that V8 does not box it. */
  computeHash(): number {
    return (this.#hashEndpoint(0) + this.#hashEndpoint(ENDPOINT_WORDS)) & 0x3fff_ffff;
  }

  createKey(): Int32Array {
    return this.#words.slice();
  }

  /** Compares these endpoints with `key`, or with its opposite direction if `isReversed`. */
  matchesKey(key: Int32Array, isReversed: boolean): boolean {
    const source = isReversed ? ENDPOINT_WORDS : 0;
    const destination = ENDPOINT_WORDS - source;
    for (let index = 0; index < ENDPOINT_WORDS; index++) {
      if (this.#words[index] !== key[source + index]) return false;
      if (this.#words[ENDPOINT_WORDS + index] !== key[destination + index]) return false;
    }
    return true;
  }

  /** Returns this direction and the opposite one, with a new `connection`. */
  createFlows(): [Flow, Flow] {
    const source = this.#formatEndpoint(0);
    const destination = this.#formatEndpoint(ENDPOINT_WORDS);
    const connection = {};
    return [
      { source, destination, connection },
      { source: destination, destination: source, connection },
    ];
  }

  #hashEndpoint(start: number): number {
    let hash = HASH_SEED;
    for (let index = start; index < start + ENDPOINT_WORDS; index++) {
      hash = Math.imul(hash ^ this.#words[index], 0x9e37_79b1);
      hash ^= hash >>> 15;
    }
    return hash;
  }

  #formatEndpoint(start: number): string {
    const port = this.#words[start + PORT_INDEX] & 0xffff;
    if (this.#ipVersion === 4) {
      const word = this.#words[start];
      return `${word >>> 24}.${(word >>> 16) & 255}.${(word >>> 8) & 255}.${word & 255}:${port}`;
    }
    const groups = [...this.#words.subarray(start, start + PORT_INDEX)]
      .flatMap((word) => [word >>> 16, word & 0xffff])
      .map((group) => group.toString(16));
    // The URL parser compresses zeros as RFC 5952 requires.
    return `${new URL(`tcp://[${groups.join(":")}]`).hostname}:${port}`;
  }
}
