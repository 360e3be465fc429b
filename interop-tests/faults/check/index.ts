import { type Call, collectCalls, type History } from "../history.ts";
import {
  findDuplicateRuns,
  findIncorrectMayHaveRun,
  findMisroutedCalls,
  findMissedDeadlines,
} from "./calls.ts";
import { findStaleViews } from "./keys.ts";
import { findReorderedMessages, findUnreportedLosses } from "./messages.ts";
import { findCoverageGaps, findCrashes, findRecoveryFailures } from "./run.ts";
import { findInconsistentViews, findRunsWithoutMembership } from "./views.ts";

const PROPERTIES: Record<string, (history: History, calls: readonly Call[]) => Iterable<string>> = {
  "no call ran twice unless idempotent": findDuplicateRuns,
  "no reply reached the wrong call": findMisroutedCalls,
  "every call settled by its deadline": findMissedDeadlines,
  "mayHaveRun: false was always correct": findIncorrectMayHaveRun,
  "messages kept their order": findReorderedMessages,
  "every lost message was reported": findUnreportedLosses,
  "members saw the same views": findInconsistentViews,
  "views equalled etcd's keys within a lease": findStaleViews,
  "no node served without membership": findRunsWithoutMembership,
  "the cluster recovered": findRecoveryFailures,
  "no process crashed": findCrashes,
  "the run had sufficient coverage": findCoverageGaps,
};

interface PropertyResult {
  readonly property: string;
  /** Empty if the property holds. */
  readonly violations: readonly string[];
}

/** Checks every property against the `history` of a finished run. */
export function checkHistory(history: History): PropertyResult[] {
  const calls = collectCalls(history);
  return Object.entries(PROPERTIES).map(([property, findViolations]) => ({
    property,
    violations: [...findViolations(history, calls)],
  }));
}
