import { expect, test } from "vitest";
import { removeScriptOptions } from "./start-worker.ts";

test.each([
  ["", ""],
  ["-r a --use-system-ca --import=b --input-type module", "--use-system-ca"],
  ['--require "a \\" b" --title="c d" "--import=e f"', '--title="c d"'],
  ["--require-module --experimental_loader x --report-on-signal", "--require-module --report-on-signal"],
])("a worker's NODE_OPTIONS for %j are %j", (nodeOptions, expected) => {
  expect(removeScriptOptions(nodeOptions)).toBe(expected);
});
