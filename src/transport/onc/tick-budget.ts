import type { LinkOwner } from "../../ics/common/transport.ts";

/**
 * Limits the one-way messages sent in one event loop iteration. ONC RPC has no flow-control credit, so a loop
 * that awaits each message would otherwise starve timers and I/O.
 */
export class TickBudget {
  private readonly limit: number;
  private readonly owner: LinkOwner;
  private count = 0;

  constructor(limit: number, owner: LinkOwner) {
    this.limit = limit;
    this.owner = owner;
  }

  get isExhausted(): boolean {
    return this.count >= this.limit;
  }

  consume(): void {
    if (this.count++ === 0) setImmediate(this.reset);
  }

  private readonly reset = (): void => {
    const wasExhausted = this.isExhausted;
    this.count = 0;
    if (wasExhausted) this.owner.resume();
  };
}
