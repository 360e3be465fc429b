import { readFileSync, writeFileSync } from "node:fs";
import { renderChart } from "./chart.ts";
import type { Table } from "./harness.ts";

const CHART = new URL("../docs/performance.svg", import.meta.url);

/** Maps each suite in the chart to its heading. */
const CHART_HEADINGS = { codecs: "encodeInto + decode", calls: "Calls on loopback" };

/** Replaces the text between the markers `<!-- NAME -->` and `<!-- end -->` in the repository's file `path`. */
export function writeBlock(path: string, name: string, text: string): void {
  const url = new URL(`../${path}`, import.meta.url);
  const page = readFileSync(url, "utf8");
  const [start, end] = [`<!-- ${name} -->`, "<!-- end -->"];
  const block = new RegExp(`${start}(?:(?!<!--).)*${end}`, "s");
  if (!block.test(page)) throw new Error(`${path} is missing the markers '${start}' and '${end}'`);
  writeFileSync(
    url,
    page.replace(block, () => `${start}\n\n${text}\n\n${end}`),
  );
}

/** Writes docs/performance.svg. `results` must include every suite in `CHART_HEADINGS`. */
export function writeChart(results: ReadonlyMap<string, readonly Table[]>, machine: string): void {
  const groups = Object.entries(CHART_HEADINGS).map(([suite, heading]) => ({
    heading,
    bars: (results.get(suite) ?? []).flatMap(({ bars = [] }) => [...bars]),
  }));
  writeFileSync(CHART, renderChart(groups, machine));
}
