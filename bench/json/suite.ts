import { loadSchema } from "../../idl/index.ts";
import { loadJsonCodecs } from "../../src/cli/icsctl/schema/load-module.ts";
import { createArray, OWN_WORKLOADS, type Workload } from "../codecs/workloads.ts";
import {
  computeRatio,
  findSlowestResult,
  type Result,
  runInterleaved,
  type Settings,
  selectRows,
  type Table,
} from "../harness.ts";
import { formatRatio, formatTimes } from "../table.ts";
import { measureNs } from "../time.ts";

const WARM_UP_MS = 100;

const { unit } = OWN_WORKLOADS[0];
const WORKLOADS: readonly Workload[] = [
  ...OWN_WORKLOADS,
  {
    name: "long-list",
    unit,
    type: "mappings",
    value: createArray(100_000, (n) => ({ prog: 100_000 + n, vers: 3, port: n % 65_536 })),
  },
];

/** Measures the JSON codecs. The baseline is native `JSON` on already converted data, without validation. */
export async function runJsonSuite(settings: Settings): Promise<Table[]> {
  const selected = selectRows(WORKLOADS, settings);
  if (selected.length === 0) return [];
  const schema = loadSchema(unit.files);
  const getJsonCodec = await loadJsonCodecs(schema);
  const rows = [["value", "characters", "stringify", "baseline", "ratio", "parse", "baseline", "ratio"]];
  const results: Record<string, Result[]> = { stringify: [], parse: [] };
  for (const { name, type, value } of selected) {
    const definition = schema.types.find((each) => each.name === type);
    if (!definition) throw new Error(`the schema has no type '${type}'`);
    const codec = getJsonCodec({ kind: "named", definition });
    const text = codec.stringify(value);
    const plain: unknown = JSON.parse(text);
    const operations = [
      () => codec.stringify(value),
      () => JSON.stringify(plain),
      () => codec.parse(text),
      () => JSON.parse(text),
    ];
    for (const operation of operations) measureNs(operation, WARM_UP_MS);
    const samples = await runInterleaved(
      operations,
      (each) => measureNs(each, settings.roundMs),
      settings.rounds,
    );
    const cells = Object.keys(results).flatMap((method, index) => {
      const [icsRpcSamples, baselineSamples] = samples.slice(2 * index);
      const ratio = computeRatio(icsRpcSamples, baselineSamples).median;
      const work = `JSON \`${method}\`, worst value: ${name}`;
      results[method].push({ work, baseline: `\`JSON.${method}\``, speed: 1 / ratio, target: 1 / 2.5 });
      return [formatTimes(icsRpcSamples), formatTimes(baselineSamples), formatRatio(ratio)];
    });
    rows.push([name, String(text.length), ...cells]);
  }
  return [
    {
      title: "Time per value. A ratio is the codec's time divided by that of native JSON: lower is better.",
      rows,
      results: Object.values(results).map(findSlowestResult),
    },
  ];
}
