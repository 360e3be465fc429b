/**
 * Keeps its idle object count between a low and a high water mark. Callers enforce any limit on the total.
 */
export class ObjectPool<T> {
  createdCount = 0;
  liveCount = 0;
  private readonly idleObjects: T[] = [];
  private readonly createObject: () => T;
  private readonly lowWater: number;
  private readonly highWater: number;

  constructor(createObject: () => T, lowWater: number, highWater: number) {
    this.createObject = createObject;
    this.lowWater = Math.min(lowWater, highWater);
    this.highWater = highWater;
  }

  get idleCount(): number {
    return this.idleObjects.length;
  }

  acquire(): T {
    while (this.idleObjects.length <= this.lowWater) {
      this.idleObjects.push(this.createObject());
      this.createdCount++;
      this.liveCount++;
    }
    return this.idleObjects.pop() as T;
  }

  /** Returns true if `object` was added to the pool, and false if it was discarded at the high water mark. */
  release(object: T): boolean {
    if (this.idleObjects.length < this.highWater) {
      this.idleObjects.push(object);
      return true;
    }
    this.discard();
    return false;
  }

  /** Records that an acquired object will not be released. */
  discard(): void {
    this.liveCount--;
  }
}
