/** Flushes buffered one-way messages at `process.exit()`, which skips the tick that would write them. */
import type { Link } from "../common/transport.ts";

/** A connected remote. */
export interface Flushable {
  readonly link: Link;
  reportLossAtExit(messageCount: number): void;
}

const connectedRemotes = new Set<Flushable>();

function flushLinks(): void {
  // Flush every link before reporting, because a `lost` listener may throw.
  const results = [...connectedRemotes].map((remote) => ({
    remote,
    lostCount: remote.link.flushAtExit?.() ?? 0,
  }));
  for (const { remote, lostCount } of results) if (lostCount > 0) remote.reportLossAtExit(lostCount);
}

export function addExitFlush(remote: Flushable): void {
  if (connectedRemotes.size === 0) process.on("exit", flushLinks);
  connectedRemotes.add(remote);
}

export function removeExitFlush(remote: Flushable): void {
  if (connectedRemotes.delete(remote) && connectedRemotes.size === 0) process.off("exit", flushLinks);
}
