/** A reusable notification that any number of callers can await. */
export class ConditionVariable {
  private nextNotification: PromiseWithResolvers<void> | undefined;

  /** Resolves at the next `notifyAll`. */
  wait(): Promise<void> {
    this.nextNotification ??= Promise.withResolvers();
    return this.nextNotification.promise;
  }

  /** Resolves once `condition` returns true. It is evaluated immediately and after each `notifyAll`. */
  async waitUntil(condition: () => boolean): Promise<void> {
    while (!condition()) await this.wait();
  }

  notifyAll(): void {
    this.nextNotification?.resolve();
    this.nextNotification = undefined;
  }
}
