import { isDeepStrictEqual } from "node:util";
import { groupBy, type History, selectEntries, splitAtRestores, type TypedEntry } from "../history.ts";

export function* findInconsistentViews(history: History): Iterable<string> {
  for (const [process, entries] of groupBy(selectEntries(history, "view"), (entry) => entry.process)) {
    for (const [index, { view }] of entries.slice(1).entries()) {
      const previousNumber = entries[index].view.number;
      if (view.number <= previousNumber)
        yield `process ${process} saw view ${view.number} after ${previousNumber}`;
    }
  }
  for (const segment of splitAtRestores(history)) yield* findViewConflicts(segment);
}

/**
 * A view number identifies one member list. A member receives every view during its incarnation, except views that
 * were compacted while its watch was blocked.
 */
function* findViewConflicts(history: History): Iterable<string> {
  const compactions = selectEntries(history, "compacted");
  const byNumber = groupBy(selectEntries(history, "view"), ({ view }) => view.number);
  for (const [number, [first, ...rest]] of byNumber) {
    const other = rest.find(({ view }) => !isDeepStrictEqual(view, first.view));
    if (other) yield `processes ${first.process} and ${other.process} differ on view ${number}`;
  }
  const views = [...byNumber.values()]
    .map(([{ view }]) => view)
    .sort((one, other) => one.number - other.number);
  for (const [process, entries] of groupBy(selectEntries(history, "view"), (entry) => entry.process)) {
    for (const [index, entry] of entries.slice(1).entries()) {
      const before = entries[index];
      if (entry.incarnation !== before.incarnation) continue;
      const skipped = views.filter(({ number }) => number > before.view.number && number < entry.view.number);
      const compaction = compactions.findLast(
        ({ targetProcess, at }) => targetProcess === process && at > before.at && at < entry.at,
      );
      const compactedCount =
        1 + skipped.findIndex(({ members }) => isDeepStrictEqual(members, compaction?.members));
      if (skipped.length > compactedCount)
        yield `process ${process} skipped view ${skipped[compactedCount].number}`;
    }
  }
}

/**
 * Finds handlers that started between `expelled` and the next view, or after any member's view had dropped the
 * node.
 */
export function* findRunsWithoutMembership(history: History): Iterable<string> {
  const expelled = new Set<number>();
  const departed = new Set<string | undefined>();
  /** Frozen processes. A freeze between the lease check and the start of a handler permits one late run. */
  const interrupted = new Set<number>();
  let newest: TypedEntry<"view">["view"] | undefined;
  for (const entry of history) {
    if (entry.type === "frozen") interrupted.add(entry.targetProcess);
    // A restore discards later leases without waiting for them to expire.
    else if (entry.type === "restored") newest = undefined;
    else if (entry.type === "expelled") {
      expelled.add(entry.process);
      interrupted.delete(entry.process);
    } else if (entry.type === "view") {
      expelled.delete(entry.process);
      if (newest && entry.view.number <= newest.number) continue;
      for (const { incarnation } of newest?.members ?? []) departed.add(incarnation);
      newest = entry.view;
      for (const { incarnation } of newest.members) departed.delete(incarnation);
    } else if (entry.type === "ran") {
      const subject = `process ${entry.process} ran call ${entry.call}`;
      if (expelled.has(entry.process)) yield `${subject} while it was expelled`;
      else if (departed.has(entry.incarnation) && !interrupted.delete(entry.process)) {
        yield `${subject} after its removal from the view`;
      }
    }
  }
}
