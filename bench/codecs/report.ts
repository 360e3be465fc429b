import {
  computeGeometricMean,
  computeQuantile,
  computeRatio,
  type Result,
  type Summary,
  type Table,
} from "../harness.ts";
import { formatDuration, formatRatio, formatSummary } from "../table.ts";
import type { Job, Timing } from "./implementation.ts";

export interface Row {
  readonly job: Job;
  /** Maps each library name to one timing per round. */
  readonly timings: ReadonlyMap<string, readonly Timing[]>;
}

interface Comparison {
  readonly operation: "encodeInto" | "encode";
  readonly peer: string;
  readonly label: string;
  /** The target for the geometric mean. */
  readonly target: number;
}

const REUSED_BUFFER: Comparison = {
  operation: "encodeInto",
  peer: "libtirpc",
  label: "C, reused buffer",
  target: 2,
};
const COMPARISONS: readonly Comparison[] = [
  REUSED_BUFFER,
  { operation: "encode", peer: "libtirpc", label: "C, allocating", target: 1.2 },
  { operation: "encode", peer: "js-xdr", label: "js-xdr", target: 10 },
  { operation: "encode", peer: "json-pack", label: "json-pack", target: 2 },
];
const OPERATIONS = ["encodeInto", "encode", "decode"] as const;

export function createReport(rows: readonly Row[], seed: number): Table[] {
  const titles = { random: `Random types and values (\`--seed ${seed}\`).`, fixed: "Fixed workloads." };
  return [...Map.groupBy(rows, ({ job }) => job.group)].map(([group, members]) =>
    createTable(titles[group], group, members),
  );
}

function createTable(title: string, group: Job["group"], rows: readonly Row[]): Table {
  const comparisons = COMPARISONS.filter((comparison) => listSpeeds(rows, comparison).length > 0);
  const header = [
    ...["workload", "bytes", ...OPERATIONS, "C reused", "C allocating", "C decode"],
    ...comparisons.map(({ label }) => `vs ${label}`),
  ];
  const body = rows.map((row) => [
    row.job.name,
    (Buffer.concat(row.job.encodings).length / row.job.encodings.length).toFixed(0),
    ...["ics-rpc", "libtirpc"].flatMap((library) => formatTimings(row.timings.get(library))),
    ...comparisons
      .map((comparison) => computeSpeed(row, comparison))
      .map((speed) => (speed ? formatSummary(speed, formatRatio) : "")),
  ]);
  const statistics = comparisons.map((comparison) => {
    const speeds = listSpeeds(rows, comparison).toSorted(([, a], [, b]) => a - b);
    const mean = computeGeometricMean(speeds.map(([, speed]) => speed));
    return { comparison, count: speeds.length, mean, worstName: speeds[0][0], worst: speeds[0][1] };
  });
  const padding = header.slice(1, -comparisons.length).fill("");
  const footer = [
    ["geometric mean", ...padding, ...statistics.map(({ mean }) => formatRatio(mean))],
    ["worst", ...padding, ...statistics.map(({ worst }) => formatRatio(worst))],
  ];
  const results = statistics.flatMap(({ comparison, count, mean, worstName, worst }): Result[] => {
    const { operation, peer, label: baseline, target } = comparison;
    const isHeadline = group === "random" && peer === "libtirpc";
    const subject = `\`${operation}\` + \`decode\``;
    const noun = group === "random" ? "random types" : "fixed workloads";
    const meanResult = {
      work: `${subject}, mean of ${count} ${noun}`,
      baseline,
      speed: mean,
      target,
      isHeadline,
    };
    if (comparison !== REUSED_BUFFER) return [meanResult];
    return [
      meanResult,
      { work: `The worst of those: \`${worstName}\``, baseline, speed: worst, target: 1, isHeadline },
    ];
  });
  const bars = new Map<string, number>(
    group === "fixed"
      ? listSpeeds(rows, REUSED_BUFFER)
      : [
          ["random types, mean", statistics[0].mean],
          ["random types, worst", statistics[0].worst],
        ],
  );
  return { title, rows: [header, ...body, ...footer], results, bars };
}

function formatTimings(timings: readonly Timing[] = []): string[] {
  return OPERATIONS.map((operation) =>
    (timings[0]?.[operation] ?? [])
      .map((_, variant) => timings.map((timing) => timing[operation][variant]))
      .map((samples) => formatDuration(computeQuantile(samples, 0.5)))
      .join(" / "),
  );
}

function listSpeeds(rows: readonly Row[], comparison: Comparison): [name: string, speed: number][] {
  return rows.flatMap((row) => {
    const speed = computeSpeed(row, comparison);
    return speed ? [[row.job.name, speed.median] as [string, number]] : [];
  });
}

/** Returns the peer's encode + decode time divided by ours, for the slower of decoded and flat strings. */
function computeSpeed({ timings }: Row, { operation, peer }: Comparison): Summary | undefined {
  const [ownTimings, peerTimings] = [timings.get("ics-rpc"), timings.get(peer)];
  if (!ownTimings || !peerTimings) return undefined;
  const sumTimes = (rounds: readonly Timing[], variant: number): number[] =>
    rounds.map((timing) => timing[operation][variant] + timing.decode[0]);
  return ownTimings[0][operation]
    .map((_, variant) => computeRatio(sumTimes(peerTimings, 0), sumTimes(ownTimings, variant)))
    .toSorted((a, b) => a.median - b.median)[0];
}
