import * as fc from "fast-check";
import { expect } from "vitest";
import {
  applyEdits,
  applyMutation,
  createEditsArbitrary,
  defineFuzzTest,
  MUTATIONS,
} from "../../../testing/fuzz.ts";
import { formatRecordedCall } from "./format.ts";
import { parseRecordedCall } from "./parse-line.ts";
import type { RecordedCall } from "./recorded-call.ts";
import { loadSampleTable, SAMPLE_LINES } from "./testing/sample.ts";

const table = await loadSampleTable();
const LINES = fc.constantFrom(...SAMPLE_LINES);
const splitTokens = (line: string) => line.match(/"[^"]*"|[\w.]+|./g) as string[];

function expectRoundTrip(call: RecordedCall) {
  const line = formatRecordedCall(call, table);
  const { args, result, status, auth } = parseRecordedCall(line, table);
  expect([args.toHex(), result?.toHex(), status, auth]).toEqual([
    call.args.toHex(),
    call.result?.toHex(),
    call.status,
    call.auth,
  ]);
  return line;
}

defineFuzzTest(
  "an edited line round-trips, or is rejected with a clear error",
  { cases: 5000, outcomes: ["accepted", "rejected"] },
  async () => {
    const tokens = fc.oneof(
      fc.constantFrom(...SAMPLE_LINES.flatMap(splitTokens), '"__proto__"', "1e999", "-0"),
      fc.json({ maxDepth: 1 }),
    );
    return [
      fc.tuple(LINES, createEditsArbitrary(tokens)),
      ([line, edits]) => {
        let call: RecordedCall;
        try {
          call = parseRecordedCall(applyEdits(splitTokens(line), edits).join(""), table);
        } catch (error) {
          expect(["Error", "XdrError"]).toContain((error as Error).name);
          return "rejected";
        }
        expectRoundTrip(call);
        return "accepted";
      },
    ];
  },
);

defineFuzzTest(
  "any argument bytes round-trip",
  { cases: 3000, outcomes: ["json", "hex", "both"] },
  async () => [
    fc.tuple(LINES, MUTATIONS),
    ([line, mutation]) => {
      const call = parseRecordedCall(line, table);
      const { args, argsHex } = JSON.parse(
        expectRoundTrip({ ...call, args: applyMutation(call.args, mutation) }),
      );
      if (argsHex === undefined) return "json";
      return args ? "both" : "hex";
    },
  ],
);
