import { getMonotonicMs, MAX_TIMER_DELAY_MS } from "../../util/clock.ts";

export interface Expiring {
  readonly deadline: number;
  /** The entry's index in the heap or the unsorted list of `Deadlines`, or -1 if it is in neither. */
  heapIndex: number;
  expire(): void;
}

/**
 * Schedules all deadlines of a node on one timer. Client sockets are unreferenced, so this timer also keeps
 * the process alive while a call is pending.
 */
export class Deadlines {
  /** Entries added since the timer last fired. Most are removed before it fires, and never enter the heap. */
  private readonly unsorted: Expiring[] = [];
  private readonly heap: Expiring[] = [];
  private timer: NodeJS.Timeout | undefined;
  private firesAt = 0;

  add(entry: Expiring): void {
    entry.heapIndex = this.unsorted.push(entry) - 1;
    if (!this.timer || entry.deadline < this.firesAt) this.scheduleTimer(entry.deadline);
    else if (this.size === 1) this.timer.ref();
  }

  /** Leaves the timer running, because the next deadline is usually later and can reuse it. */
  remove(entry: Expiring): void {
    const { heapIndex } = entry;
    if (heapIndex < 0) return;
    entry.heapIndex = -1;
    const { unsorted } = this;
    if (heapIndex < unsorted.length && unsorted[heapIndex] === entry) {
      const last = unsorted.pop() as Expiring;
      if (last !== entry) {
        unsorted[heapIndex] = last;
        last.heapIndex = heapIndex;
      }
    } else {
      const last = this.heap.pop() as Expiring;
      if (last !== entry) this.siftUp(last, this.siftDown(last, heapIndex));
    }
    if (this.size === 0) this.timer?.unref();
  }

  /** Clears the timer if there are no entries. */
  close(): void {
    if (this.size > 0) return;
    clearTimeout(this.timer);
    this.timer = undefined;
  }

  private get size(): number {
    return this.unsorted.length + this.heap.length;
  }

  private scheduleTimer(deadline: number): void {
    clearTimeout(this.timer);
    const time = getMonotonicMs();
    const delayMs = Math.min(Math.max(1, Math.ceil(deadline - time)), MAX_TIMER_DELAY_MS);
    this.firesAt = Math.min(deadline, time + delayMs);
    // After an event loop stall, `setImmediate` lets replies that arrived on time be read before calls
    // expire.
    this.timer = setTimeout(() => setImmediate(this.expireDueEntries, getMonotonicMs()), delayMs);
  }

  private readonly expireDueEntries = (time: number): void => {
    let first = this.getEarliestEntry();
    for (; first && first.deadline <= time; first = this.getEarliestEntry()) {
      this.remove(first);
      first.expire();
    }
    if (first) this.scheduleTimer(first.deadline);
    else this.close();
  };

  private getEarliestEntry(): Expiring | undefined {
    for (const entry of this.unsorted) this.siftUp(entry, this.heap.length);
    this.unsorted.length = 0;
    return this.heap[0];
  }

  private siftUp(entry: Expiring, startIndex: number): void {
    let index = startIndex;
    while (index > 0) {
      const parent = (index - 1) >> 1;
      if (this.heap[parent].deadline <= entry.deadline) break;
      this.setEntry(this.heap[parent], index);
      index = parent;
    }
    this.setEntry(entry, index);
  }

  /** Moves the vacancy at `startIndex` down the heap until `entry` fits, and returns its index. */
  private siftDown(entry: Expiring, startIndex: number): number {
    const { heap } = this;
    let index = startIndex;
    for (let child = 2 * index + 1; child < heap.length; child = 2 * index + 1) {
      if (child + 1 < heap.length && heap[child + 1].deadline < heap[child].deadline) child++;
      if (heap[child].deadline >= entry.deadline) break;
      this.setEntry(heap[child], index);
      index = child;
    }
    return index;
  }

  private setEntry(entry: Expiring, index: number): void {
    this.heap[index] = entry;
    entry.heapIndex = index;
  }
}
