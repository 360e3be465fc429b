/** Properties of the whole run. */
import { isDeepStrictEqual } from "node:util";
import { type Call, type History, STYLES, selectEntries, splitAtRestores, TARGETS } from "../history.ts";
import { KINDS, NODES } from "../plan.ts";
import { CONVERGENCE_MS } from "./keys.ts";

/** The minimum number of successful calls for each combination of style and target. */
export const MIN_SUCCESSES = 50;
export const MIN_FAILURES = 10;

const isSuccessful = ({ outcome, runs }: Call): boolean => outcome?.type === "succeeded" && runs.length > 0;

/** Returns the combinations of style and target with fewer than `minSuccessCount` successful calls. */
function findUnderrepresentedKinds(calls: readonly Call[], minSuccessCount: number): string[] {
  const successes = calls.filter(isSuccessful);
  return STYLES.flatMap((style) =>
    TARGETS.filter(
      (target) =>
        successes.filter((call) => call.style === style && call.target === target).length < minSuccessCount,
    ).map((target) => `${style} to ${target}`),
  );
}

/** After the last fault, all nodes must converge on one complete view, in which each completes every kind of call. */
export function* findRecoveryFailures(history: History, calls: readonly Call[]): Iterable<string> {
  const healedAt = selectEntries(history, "healed")[0]?.at ?? Infinity;
  const stoppingAt = selectEntries(history, "stopping")[0]?.at ?? Infinity;
  const changes = selectEntries(history, "view", "expelled").filter(({ at }) => at < stoppingAt);
  const processes = new Map(selectEntries(history, "started").map(({ node, process }) => [node, process]));
  const latest = NODES.map((node) => changes.findLast(({ process }) => process === processes.get(node)));
  const expectedMembers = latest.map((entry, index) => [
    NODES[index],
    entry?.type === "view" && entry.incarnation,
  ]);
  const views = selectEntries(splitAtRestores(history).at(-1) ?? [], "view").filter(
    ({ at }) => at < stoppingAt,
  );
  const newest = Math.max(...views.map(({ view }) => view.number));
  for (const [index, entry] of latest.entries()) {
    const view = entry?.type === "view" ? entry.view : undefined;
    const members = view?.members.map(({ id, incarnation }) => [id, incarnation]);
    if (!entry || view?.number !== newest || !isDeepStrictEqual(members, expectedMembers)) {
      yield `node ${NODES[index]} did not end with the full view`;
      continue;
    }
    const since = Math.max(healedAt, entry.at);
    const kinds = findUnderrepresentedKinds(
      calls.filter(({ at, process }) => process === entry.process && at > since),
      1,
    );
    if (kinds.length > 0)
      yield `node ${NODES[index]} had no successful call after the last fault for: ${kinds.join(", ")}`;
  }
}

export function* findCrashes(history: History): Iterable<string> {
  for (const { targetProcess, output } of selectEntries(history, "crashed"))
    yield `process ${targetProcess} crashed: ${output}`;
}

/** Finds missing calls, faults and events, because a nearly empty history would pass every other check. */
export function* findCoverageGaps(history: History, calls: readonly Call[]): Iterable<string> {
  for (const kind of findUnderrepresentedKinds(calls, MIN_SUCCESSES))
    yield `fewer than ${MIN_SUCCESSES} successes of ${kind}`;
  const failures = selectEntries(history, "failed");
  for (const mayHaveRun of [true, false]) {
    if (failures.filter((failure) => failure.mayHaveRun === mayHaveRun).length >= MIN_FAILURES) continue;
    yield `fewer than ${MIN_FAILURES} calls failed with mayHaveRun ${mayHaveRun}`;
  }
  const injected = new Set(selectEntries(history, "injected").map(({ fault }) => fault.kind));
  for (const kind of KINDS) if (!injected.has(kind)) yield `no ${kind} fault took effect`;
  if (!selectEntries(history, "keys").some(({ since, until }) => until - since >= CONVERGENCE_MS)) {
    yield `etcd's keys were never observed unchanged for ${CONVERGENCE_MS} ms`;
  }
  for (const type of ["down", "lost", "expelled"] as const) {
    if (selectEntries(history, type).length === 0) yield `no node emitted a "${type}" event`;
  }
}
