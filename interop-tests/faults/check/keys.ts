import { isDeepStrictEqual } from "node:util";
import type { Member } from "../../../src/ics/common/events.ts";
import { groupBy, type History, selectEntries } from "../history.ts";
import { LEASE_MS } from "../plan.ts";

/** One lease, and a tolerance for scheduling delays. */
export const CONVERGENCE_MS = LEASE_MS + 500;

const formatMembers = (members: readonly Member[]): string =>
  `[${members.map(({ id, incarnation }) => `${id}:${incarnation?.slice(0, 8)}`).join(" ")}]`;

/** Once etcd's keys have been unchanged for `CONVERGENCE_MS`, every member's view equals them. */
export function* findStaleViews(history: History): Iterable<string> {
  const changes = groupBy(
    selectEntries(history, "view", "expelled", "killed", "closed", "crashed"),
    (entry) => ("targetProcess" in entry ? entry.targetProcess : entry.process),
  );
  const intervals = new Map(selectEntries(history, "keys").map((entry) => [entry.since, entry]));
  for (const { members, since, until } of intervals.values()) {
    const deadline = since + CONVERGENCE_MS;
    if (until < deadline) continue;
    for (const [process, entries] of changes) {
      for (const [index, entry] of entries.entries()) {
        const replacedAt = entries[index + 1]?.at ?? Infinity;
        if (entry.type !== "view" || entry.at > until || replacedAt <= deadline) continue;
        if (isDeepStrictEqual(entry.view.members, members)) continue;
        yield `process ${process} had view ${entry.view.number} ${formatMembers(entry.view.members)} ` +
          `after etcd had held ${formatMembers(members)} for ${CONVERGENCE_MS} ms`;
      }
    }
  }
}
