import { randomInt } from "node:crypto";
import { availableParallelism, cpus } from "node:os";
import { Argument, Option, program } from "commander";
import { parsePositiveInteger } from "../src/cli/common/option-parsers.ts";
import { runCallsSuite } from "./calls/suite.ts";
import { runCapturesSuite } from "./captures/suite.ts";
import { runCodecsSuite } from "./codecs/suite.ts";
import { runCommandsSuite } from "./commands/suite.ts";
import { runGrowthSuite } from "./growth/suite.ts";
import type { Settings, Suite, Table } from "./harness.ts";
import { runJsonSuite } from "./json/suite.ts";
import { runMeshSuite } from "./mesh/suite.ts";
import { createHeadlineTable, createTargetTable } from "./summary.ts";
import { formatTable } from "./table.ts";
import { runWorkersSuite } from "./workers/suite.ts";
import { writeBlock, writeChart } from "./write-docs.ts";

const SUITES: Record<string, Suite> = {
  codecs: runCodecsSuite,
  calls: runCallsSuite,
  growth: runGrowthSuite,
  json: runJsonSuite,
  commands: runCommandsSuite,
  workers: runWorkersSuite,
  captures: runCapturesSuite,
  mesh: runMeshSuite,
};
/** The summary, the chart and the README need every row of these suites from one run. */
const SUMMARY_SUITES = ["codecs", "calls", "growth", "json", "commands"];
const ALL_ROWS = /./;
const PAGE = "docs/performance.md";
const MACHINE = `Node ${process.versions.node}, ${availableParallelism()} cores, ${cpus()[0].model}`;

await program
  .name("npm run bench --")
  .description("Benchmarks the built package against other implementations.")
  .addArgument(new Argument("[suite...]", "the suites to run (default: all)").choices(Object.keys(SUITES)))
  .option("--rows <regex>", "only the rows whose names match", (text) => new RegExp(text, "i"), ALL_ROWS)
  .option("--rounds <count>", "rounds per row", parsePositiveInteger, 7)
  .option("--round-ms <ms>", "duration of one implementation's trial in one round", parsePositiveInteger, 30)
  .addOption(
    new Option("--seed <number>", "selects the random types and values of the codecs suite")
      .argParser(parsePositiveInteger)
      .default(randomInt(1, 1_000_000), "random"),
  )
  .option("--write", "update docs/performance.md, and after a complete run its chart and README.md")
  .action(async (names: string[], settings: Settings & { write?: boolean }) => {
    console.log(MACHINE);
    const heading = `**${MACHINE}** (rounds: ${settings.rounds}, \`--round-ms ${settings.roundMs}\`)`;
    const tablesBySuite = new Map<string, Table[]>();
    for (const name of names.length > 0 ? names : Object.keys(SUITES)) {
      console.log(`\n## ${name}\n`);
      const start = performance.now();
      const tables = await SUITES[name](settings);
      if (tables.length === 0) continue;
      tablesBySuite.set(name, tables);
      const text = tables.map(formatTable).join("\n\n");
      console.log(`${text}\n\nThe suite took ${Math.round((performance.now() - start) / 1000)} s.`);
      if (settings.write) writeBlock(PAGE, name, `${heading}\n\n${text}`);
    }
    const results = [...tablesBySuite.values()].flat().flatMap((table) => table.results ?? []);
    const summary = formatTable(createTargetTable(results));
    if (results.length > 0) console.log(`\n## summary\n\n${summary}`);
    if (!settings.write) return;
    if (settings.rows === ALL_ROWS && SUMMARY_SUITES.every((name) => tablesBySuite.has(name))) {
      writeBlock(PAGE, "summary", `${heading}\n\n${summary}`);
      writeBlock("README.md", "speed", formatTable(createHeadlineTable(results, MACHINE)));
      writeChart(tablesBySuite, MACHINE);
    } else {
      console.log(
        `\nThe summary, the chart and README.md are unchanged: they require all rows of ${SUMMARY_SUITES.join(", ")}.`,
      );
    }
  })
  .parseAsync();
