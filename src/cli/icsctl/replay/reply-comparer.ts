// The comparison that `replay` and `compare` share: status first, then value.

import type { Procedure, Schema } from "../../../../idl/schema.ts";
import { XdrError } from "../../../../xdr/index.ts";
import { UsageError } from "../../common/run-program.ts";
import type { ProcedureInfo, ProcedureTable } from "../recording/procedure-table.ts";
import { listProcedures } from "../schema/service-catalog.ts";
import { Shapes } from "../values/shapes.ts";
import { DifferenceList, describeStrings, formatJson, truncateText } from "./difference.ts";
import { type IgnoredPaths, resolveIgnoredPaths, resolveMappedTypes } from "./selectors.ts";
import type { Reply } from "./server-connections.ts";
import { ValueComparison } from "./value-comparison.ts";
import { ValueMap } from "./value-map.ts";

const MAX_REASON_CHARS = 300;
const EMPTY_SCHEMA: Schema = { constants: [], types: [], programs: [] };

export interface ComparisonFlags {
  readonly ignore?: readonly string[];
  readonly map?: readonly string[];
}

/** Returns the result of `convert`, or its error if the data is invalid for the type. */
export function catchXdrError<Result>(convert: () => Result): Result | XdrError {
  try {
    return convert();
  } catch (error) {
    if (error instanceof XdrError) return error;
    throw error;
  }
}

function formatStatus({ status, low, high, authStatus }: Reply): string {
  if (low !== undefined) return `${status} (versions ${low} to ${high})`;
  return authStatus === undefined ? status : `${status} (authStatus ${authStatus})`;
}

/** A hand-written recording may omit the details of a status. */
function hasSameStatus(expected: Reply, actual: Reply): boolean {
  return (["status", "low", "high", "authStatus"] as const).every(
    (key) => expected[key] === undefined || expected[key] === actual[key],
  );
}

export class ReplyComparer {
  readonly shapes: Shapes;
  private readonly ignoredPaths: IgnoredPaths;
  private readonly valueMap: ValueMap;
  private readonly declarations = new Map<ProcedureInfo | undefined, Procedure>();

  /** Throws a `UsageError` for an unknown type or path in `flags`. */
  constructor(idl: Schema | undefined, table: ProcedureTable, { ignore = [], map = [] }: ComparisonFlags) {
    if (!idl && ignore.length + map.length > 0) throw new UsageError("--ignore and --map require --idl");
    const schema = idl ?? EMPTY_SCHEMA;
    this.shapes = new Shapes(schema);
    this.ignoredPaths = resolveIgnoredPaths(ignore, schema, this.shapes);
    this.valueMap = new ValueMap(resolveMappedTypes(map, schema, this.shapes), this.shapes);
    for (const { program, version, procedure } of listProcedures({ schemas: [schema] }))
      this.declarations.set(table.find(program.number, version.number, procedure.number), procedure);
  }

  /** Replaces the mapped values in `args`. Arguments that do not decode are returned unchanged. */
  mapArguments(info: ProcedureInfo | undefined, args: Uint8Array): Uint8Array {
    if (!info || !this.valueMap.hasTypes) return args;
    const recorded = catchXdrError(() => info.argsToJson(args));
    if (recorded instanceof XdrError) return args;
    const live = info.parameterTypes.map((type, index) =>
      this.valueMap.substituteValues(this.shapes.getShape(type), recorded[index]),
    );
    return JSON.stringify(live) === JSON.stringify(recorded) ? args : info.argsFromJson(live);
  }

  /** Compares bytes if `info` is undefined. Also learns the mapped values that the results contain. */
  compareReplies(info: ProcedureInfo | undefined, expected: Reply, actual: Reply): DifferenceList {
    const differences = new DifferenceList();
    if (!hasSameStatus(expected, actual)) {
      differences.add(() => ({
        path: "status",
        expected: formatStatus(expected),
        actual: formatStatus(actual),
        note: (actual.reason ?? expected.reason)?.slice(0, MAX_REASON_CHARS),
      }));
    } else if (expected.result && actual.result) {
      this.compareResults(info, expected.result, actual.result, differences);
    }
    return differences;
  }

  private compareResults(
    info: ProcedureInfo | undefined,
    expectedBytes: Uint8Array,
    actualBytes: Uint8Array,
    differences: DifferenceList,
  ): void {
    const hasSameBytes = Buffer.compare(expectedBytes, actualBytes) === 0;
    if (hasSameBytes && !this.valueMap.hasTypes) return;
    const expected = info && catchXdrError(() => info.resultToJson(expectedBytes));
    if (!info?.resultType || expected instanceof XdrError) {
      if (hasSameBytes) return;
      const [expectedHex, actualHex] = [expectedBytes.toHex(), actualBytes.toHex()];
      differences.add(() => ({ path: "resultHex", ...describeStrings(expectedHex, actualHex, true) }));
      return;
    }
    const actual = catchXdrError(() => info.resultToJson(actualBytes));
    if (actual instanceof XdrError) {
      differences.add(() => ({
        path: "result",
        expected: formatJson(expected),
        actual: `invalid XDR ${formatJson(actualBytes.toHex())}`,
        note: truncateText(actual.message, MAX_REASON_CHARS),
      }));
      return;
    }
    const declaration = this.declarations.get(info);
    new ValueComparison(this.ignoredPaths, this.valueMap, differences).compareValues(
      this.shapes.getShape(info.resultType),
      expected,
      actual,
      (declaration && this.ignoredPaths.get(declaration)) ?? [],
    );
    if (hasSameBytes) return;
    // Decoding ignores trailing bytes, which would hide a field that was appended to the result.
    const expectedHex = expectedBytes.subarray(info.resultFromJson(expected).length).toHex();
    const actualHex = actualBytes.subarray(info.resultFromJson(actual).length).toHex();
    if (expectedHex !== actualHex)
      differences.add(() => ({ path: "trailing bytes", ...describeStrings(expectedHex, actualHex, true) }));
  }
}
