// The output of `replay` and `compare`: differences on standard output, a summary, and the JUnit file.

import { open, stat } from "node:fs/promises";
import { escapeControlCharacters, getErrorMessage } from "../../../util/text.ts";
import { UsageError } from "../../common/run-program.ts";
import { createProgress, type Progress } from "../format/progress.ts";
import { type DifferenceList, formatDifference } from "./difference.ts";
import { formatJunit, type TestCase } from "./junit.ts";

/** The limits apply to each procedure, so that one with many differences hides no other. */
const MAX_LINES_PER_PROCEDURE = 50;
const MAX_PROCEDURE_COUNT = 1000;

interface ProcedureResults {
  callCount: number;
  failedCallCount: number;
  omittedCount: number;
  readonly lines: string[];
}

export function formatCount(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}

export class Report {
  callCount = 0;
  differenceCount = 0;
  private readonly procedures = new Map<string, ProcedureResults>();
  private readonly progress: Progress;

  constructor(progress: Progress) {
    this.progress = progress;
  }

  addCall(procedure: string): void {
    this.callCount++;
    this.getResults(procedure).callCount++;
    this.progress.update(this.callCount, `${this.callCount} calls, ${this.differenceCount} differences`);
  }

  /** Prints each difference of one call after `prefix`. */
  addDifferences(procedure: string, prefix: string, differences: DifferenceList): void {
    if (differences.count === 0) return;
    const results = this.getResults(procedure);
    const printed = differences.items.slice(0, MAX_LINES_PER_PROCEDURE - results.lines.length);
    this.differenceCount += differences.count;
    results.failedCallCount++;
    results.omittedCount += differences.count - printed.length;
    // If the reader of a pipe exits early, so does this process, with the current exit status.
    process.exitCode = 1;
    for (const difference of printed) {
      const line = `${escapeControlCharacters(prefix)}: ${formatDifference(difference)}`;
      results.lines.push(line);
      this.progress.clear();
      console.log("%s", line);
    }
  }

  listOmissions(): string[] {
    return [...this.procedures]
      .filter(([, { omittedCount }]) => omittedCount > 0)
      .map(
        ([name, { omittedCount }]) => `${name}: ${formatCount(omittedCount, "more difference")} not shown`,
      );
  }

  listTestCases(): TestCase[] {
    return Array.from(this.procedures, ([name, { callCount, failedCallCount, omittedCount, lines }]) => {
      if (failedCallCount === 0) return { name };
      const message = `${formatCount(lines.length + omittedCount, "difference")} in ${failedCallCount} of ${formatCount(callCount, "call")}`;
      return { name, problem: { kind: "failure", message, text: lines.join("\n") } };
    });
  }

  private getResults(procedure: string): ProcedureResults {
    const hasCapacity = this.procedures.has(procedure) || this.procedures.size < MAX_PROCEDURE_COUNT;
    return this.procedures.getOrInsertComputed(hasCapacity ? procedure : "other procedures", () => {
      return { callCount: 0, failedCallCount: 0, omittedCount: 0, lines: [] };
    });
  }
}

/** Throws if `junitPath` is one of `inputPaths`, which the report would overwrite. */
export async function checkJunitPath(
  junitPath: string | undefined,
  inputPaths: readonly string[],
): Promise<void> {
  if (junitPath === undefined) return;
  const [output, ...inputs] = await Promise.all(
    [junitPath, ...inputPaths].map((path) => stat(path, { bigint: true }).catch(() => undefined)),
  );
  if (output?.isFile() && inputs.some((input) => input?.dev === output.dev && input.ino === output.ino))
    throw new UsageError(`--junit '${junitPath}' is also an input file: choose another path for the report`);
}

/** Runs `check`, and returns true if it found no difference. The JUnit file is also written if `check` throws. */
export async function runWithReport(
  suiteName: string,
  junitPath: string | undefined,
  check: (report: Report) => Promise<string>,
): Promise<boolean> {
  // Opened first, so that an invalid path fails before any call changes the server's state.
  await using junitFile = junitPath === undefined ? undefined : await open(junitPath, "w");
  using progress = createProgress(suiteName);
  const report = new Report(progress);
  const startMs = performance.now();
  const errorCases: TestCase[] = [];
  try {
    const summary = await check(report);
    progress.clear();
    for (const line of report.listOmissions()) console.log("%s", line);
    console.error("%s", `${summary}: ${formatCount(report.differenceCount, "difference")}`);
    return report.differenceCount === 0;
  } catch (error) {
    process.exitCode = 2;
    const message = getErrorMessage(error);
    errorCases.push({ name: suiteName, problem: { kind: "error", message, text: message } });
    throw error;
  } finally {
    const testCases = [...report.listTestCases(), ...errorCases];
    await junitFile
      ?.writeFile(formatJunit(suiteName, testCases, performance.now() - startMs))
      .catch((error) => {
        process.exitCode = 2;
        throw error;
      });
  }
}
