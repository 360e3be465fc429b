import { type Call, formatCall, groupBy, type History, selectEntries } from "../history.ts";

/** The delay past a deadline that is allowed for timer and event loop latency. */
export const DEADLINE_TOLERANCE_MS = 500;
const MAX_IDEMPOTENT_RUNS = 3;

export function* findDuplicateRuns(_history: History, calls: readonly Call[]): Iterable<string> {
  for (const call of calls) {
    const maxRunCount = call.style === "idempotent" ? MAX_IDEMPOTENT_RUNS : 1;
    if (call.runs.length > maxRunCount) yield `${formatCall(call)} ran ${call.runs.length} times`;
  }
}

export function* findMisroutedCalls(history: History, calls: readonly Call[]): Iterable<string> {
  const callIds = new Set(calls.map(({ call }) => call));
  for (const { call, node } of selectEntries(history, "ran")) {
    if (!callIds.has(call)) yield `node ${node} ran call ${call}, which has no "called" entry`;
  }
  for (const call of calls) {
    const { target, outcome, runs } = call;
    const misroutedRun = runs.find(({ node }) =>
      target === "pair" ? node === 1 : target !== "members" && node !== target,
    );
    if (misroutedRun) yield `${formatCall(call)} ran on node ${misroutedRun.node}`;
    if (outcome?.type !== "succeeded" || call.style === "message") continue;
    if (outcome.replyTo !== call.call) yield `${formatCall(call)} got the reply to ${outcome.replyTo}`;
    else if (!runs.some(({ at }) => at <= outcome.at))
      yield `${formatCall(call)} succeeded before it had run`;
  }
}

export function* findIncorrectMayHaveRun(_history: History, calls: readonly Call[]): Iterable<string> {
  for (const call of calls) {
    const { outcome, runs } = call;
    if (outcome?.type === "failed" && !outcome.mayHaveRun && runs.length > 0) {
      yield `${formatCall(call)} failed with ${outcome.code} and mayHaveRun = false, but ran on node ${runs[0].node}`;
    }
  }
}

/**
 * Returns a function that computes how many milliseconds after its deadline a call settled. A deadline that falls
 * while the caller is frozen moves to the end of the freeze.
 */
export function createOverdueCalculator(history: History): (call: Call) => number {
  const kills = new Map(
    selectEntries(history, "killed", "crashed").map(({ targetProcess, at }) => [targetProcess, at]),
  );
  const starvation = groupBy(selectEntries(history, "starved"), ({ process }) => process);
  const thaws = selectEntries(history, "thawed");
  const freezes = selectEntries(history, "frozen").map((frozen, index) => ({
    ...frozen,
    until: thaws[index].at,
  }));
  return ({ at, process, timeoutMs, outcome }) => {
    let deadline = at + timeoutMs;
    for (const freeze of freezes) {
      if (
        freeze.targetProcess !== process ||
        freeze.until < at ||
        freeze.at > deadline + DEADLINE_TOLERANCE_MS
      )
        continue;
      // If the freeze began just after the `called` entry, the call's timeout may not have started yet.
      deadline = Math.max(deadline, freeze.until + (freeze.at - at < DEADLINE_TOLERANCE_MS ? timeoutMs : 0));
    }
    const end = outcome?.at ?? kills.get(process) ?? Infinity;
    if (end <= deadline) return end - deadline;
    // A `starved` entry is written at the end of its interval. Only the overlap with [deadline, end] is
    // subtracted.
    const starvedMs = (starvation.get(process) ?? []).reduce(
      (sum, { at: until, ms }) => sum + Math.max(0, Math.min(until, end) - Math.max(until - ms, deadline)),
      0,
    );
    return end - deadline - starvedMs;
  };
}

export function* findMissedDeadlines(history: History, calls: readonly Call[]): Iterable<string> {
  const getOverdueMs = createOverdueCalculator(history);
  for (const call of calls) {
    if (getOverdueMs(call) <= DEADLINE_TOLERANCE_MS) continue;
    yield `${formatCall(call)} ${call.outcome ? `settled ${Math.round(getOverdueMs(call))} ms late` : "never settled"}`;
  }
}
