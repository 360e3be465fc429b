import { readFileSync } from "node:fs";
import { join } from "node:path";
import { loadSchema } from "../../../../../idl/index.ts";
import { loadProcedureTable } from "../procedure-table.ts";

export const SAMPLE_PATH = join(import.meta.dirname, "sample-v1.jsonl");
export const SAMPLE_LINES = readFileSync(SAMPLE_PATH, "utf8").trimEnd().split("\n");

export function loadSampleTable() {
  return loadProcedureTable(
    loadSchema(["sample.x", "sample.svc"].map((name) => join(import.meta.dirname, name))),
  );
}
