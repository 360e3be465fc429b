import { inspect } from "node:util";
import type { CrossCheckReport, RoundTripResult } from "./cross-check.ts";

/** Returns the failed round trip with the shortest encoding for each type that failed. */
export function listMismatches({ roundTrips }: CrossCheckReport): RoundTripResult[] {
  const longestFirst = roundTrips
    .filter(({ problem }) => problem !== undefined)
    .sort((a, b) => (b.icsgenHex?.length ?? 0) - (a.icsgenHex?.length ?? 0));
  return [...new Map(longestFirst.map((roundTrip) => [roundTrip.type, roundTrip])).values()];
}

/** Formats each mismatch with its type, seed, value and bytes, followed by a summary line. */
export function formatCrossCheck(check: CrossCheckReport): string {
  const { seed, roundTrips } = check;
  const failures = listMismatches(check);
  const typeCount = new Set(roundTrips.map(({ type }) => type)).size;
  const total =
    failures.length === 0
      ? `${roundTrips.length} values of ${typeCount} types round-tripped through rpcgen's C (seed ${seed})`
      : `${failures.length} of ${typeCount} types differ from rpcgen's C (seed ${seed})`;
  return [...failures.map((failure) => formatFailure(failure, seed)), total].join("\n");
}

function formatFailure({ type, problem, value, icsgenHex, cHex }: RoundTripResult, seed: number): string {
  const formatHexLine = (label: string, hex?: string): string[] =>
    hex === undefined ? [] : [`${label} ${hex.replace(/.{8}(?=.)/g, "$& ")}`];
  return [
    `${type} (seed ${seed}): ${problem}`,
    `value:  ${inspect(value, { depth: null, breakLength: Number.POSITIVE_INFINITY, compact: true })}`,
    ...formatHexLine("icsgen:", icsgenHex),
    ...formatHexLine("C:     ", cHex),
  ].join("\n  ");
}
