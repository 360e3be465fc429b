import type { Result, Table } from "./harness.ts";
import { formatRatio } from "./table.ts";

const LEGEND = "Speed is the baseline's cost divided by that of ics-rpc: below 1x, ics-rpc is slower.";

const formatCells = ({ work, baseline, speed }: Result): string[] => [work, baseline, formatRatio(speed)];

export function createTargetTable(results: readonly Result[]): Table {
  const rows = results.map((result) => {
    const { speed, target } = result;
    return [
      ...formatCells(result),
      ...(target ? [formatRatio(target), speed >= target ? "yes" : "no"] : ["", ""]),
    ];
  });
  return { title: LEGEND, rows: [["Work", "Baseline", "Speed", "Target", "Met"], ...rows] };
}

/** Creates the README's table. Its rows are selected before the run, whatever their results are. */
export function createHeadlineTable(results: readonly Result[], machine: string): Table {
  const rows = results.filter(({ isHeadline }) => isHeadline).map(formatCells);
  return { title: `${LEGEND}\nMeasured on ${machine}.`, rows: [["Work", "Baseline", "Speed"], ...rows] };
}
