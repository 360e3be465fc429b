import { runInCleanContext } from "../../util/clean-context.ts";
import { formatLimit, type Limits } from "../common/limits.ts";
import type { Link } from "../common/transport.ts";

/** The interval between idle checks while more than `limits.maxIdleLinks` links are open. */
const CHECK_INTERVAL_MS = 100;

/** The properties of a remote that `IdleLinks` reads. */
export interface LinkUser {
  readonly link: Link;
  /** True if no call is queued or awaits a reply. */
  readonly isIdle: boolean;
  /** The value of `IdleLinks.useCount` at the remote's most recent call. */
  readonly lastUsedAt: number;
}

/** Closes the least recently used idle links beyond `limits.maxIdleLinks`. */
export class IdleLinks {
  /** A logical clock, incremented by each call. */
  useCount = 0;
  private readonly limits: Limits;
  private readonly connected = new Set<LinkUser>();
  private timer: NodeJS.Timeout | undefined;
  private wasCheckedInThisTick = false;

  constructor(limits: Limits) {
    this.limits = limits;
  }

  get count(): number {
    return this.findIdleLinks().length;
  }

  add(user: LinkUser): void {
    this.connected.add(user);
    this.scheduleCheck();
  }

  remove(user: LinkUser): void {
    this.connected.delete(user);
  }

  /** Also called before a link connects, so that its sockets can reuse the freed file descriptors. */
  closeExcessLinks(): void {
    const { maxIdleLinks } = this.limits;
    if (this.connected.size <= maxIdleLinks || this.wasCheckedInThisTick) return;
    this.wasCheckedInThisTick = true;
    queueMicrotask(() => {
      this.wasCheckedInThisTick = false;
    });
    const idle = this.findIdleLinks().sort((a, b) => a.lastUsedAt - b.lastUsedAt);
    const reason = `the link was idle, and the least recently used (${formatLimit(this.limits, "maxIdleLinks")})`;
    for (const { link } of idle.slice(0, -maxIdleLinks)) link.closeIdle?.(reason);
  }

  private findIdleLinks(): LinkUser[] {
    return [...this.connected].filter((user) => user.isIdle);
  }

  private scheduleCheck(): void {
    if (this.timer || this.connected.size <= this.limits.maxIdleLinks) return;
    this.timer = runInCleanContext(() => setTimeout(this.handleTimer, CHECK_INTERVAL_MS).unref(), undefined);
  }

  private readonly handleTimer = (): void => {
    this.timer = undefined;
    this.closeExcessLinks();
    this.scheduleCheck();
  };
}
