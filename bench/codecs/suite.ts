import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { serialize } from "node:v8";
import { loadSchema } from "../../idl/index.ts";
import type { Schema } from "../../idl/schema.ts";
import { buildCProgram, type CProgram } from "../../src/cli/icsctl/wirecheck/c-program.ts";
import type { Unit } from "../../src/cli/icsctl/wirecheck/rpcgen-source.ts";
import {
  createTemporaryDirectory,
  runInterleaved,
  type Settings,
  selectRows,
  type Table,
} from "../harness.ts";
import { startNodeWorker, startWorker, type Worker } from "../worker.ts";
import { getCorpusWorkloads } from "./corpus-workloads.ts";
import { createCodec } from "./ics-rpc.ts";
import type { Job, Timing } from "./implementation.ts";
import { drawRandomJobs } from "./random-workloads.ts";
import { createReport, type Row } from "./report.ts";
import { OWN_WORKLOADS } from "./workloads.ts";

const LIBRARIES = ["ics-rpc", "js-xdr", "json-pack"];
const C_MAIN = readFileSync(new URL("libtirpc.c", import.meta.url), "utf8");

/** Measures encoding and decoding, with rpcgen's C routines and two JavaScript libraries as baselines. */
export async function runCodecsSuite(settings: Settings): Promise<Table[]> {
  const jobs = selectRows([...drawRandomJobs(settings.seed), ...(await createFixedJobs())], settings);
  if (jobs.length === 0) return [];
  using directory = createTemporaryDirectory();
  await using resources = new AsyncDisposableStack();
  const programs = new Map<Unit, CProgram>();
  const workersByJob = new Map(jobs.map((job) => [job, new Map<string, Worker>()]));

  for (const library of LIBRARIES) {
    const supported = jobs.filter((job) => canRun(library, job));
    if (supported.length === 0) continue;
    const jobsFile = join(directory.path, library);
    writeFileSync(jobsFile, serialize(supported));
    const worker = resources.use(
      startNodeWorker(new URL("process.ts", import.meta.url), [library, jobsFile]),
    );
    // The response follows the worker's warm-up, during which V8's optimizing compiler needs the other core.
    await worker.sendRequest(`${supported[0].name} 0`);
    for (const job of supported) workersByJob.get(job)?.set(library, worker);
  }
  for (const [index, job] of jobs.filter(isSupportedByRpcgen).entries()) {
    const { path } = programs.getOrInsertComputed(job.unit, (unit) =>
      resources.use(buildCProgram(unit, job.schema, { main: C_MAIN, cFlags: ["-O2"] })),
    );
    const valuesFile = join(directory.path, `${index}.bin`);
    writeFileSync(valuesFile, Buffer.concat(job.encodings));
    const args = [job.type, valuesFile, String(job.encodings.length)];
    workersByJob.get(job)?.set("libtirpc", resources.use(startWorker(path, args)));
  }

  const rows: Row[] = [];
  for (const [job, workers] of workersByJob) rows.push(await measureJob(job, workers, settings));
  return createReport(rows, settings.seed);
}

async function createFixedJobs(): Promise<Job[]> {
  const schemas = new Map<Unit, Schema>();
  const jobs: Job[] = [];
  for (const { name, unit, type, value } of [...OWN_WORKLOADS, ...getCorpusWorkloads()]) {
    const schema = schemas.getOrInsertComputed(unit, () => loadSchema(unit.files, unit));
    const encodings = [(await createCodec(schema, type)).encode(value)];
    jobs.push({ name, group: "fixed", unit, schema, type, encodings });
  }
  return jobs;
}

function isSupportedByRpcgen({ unit }: Job): boolean {
  return !("oracle" in unit) || unit.oracle === "rpcgen";
}

/** The json-pack codecs are hand-written, and exist only for `OWN_WORKLOADS`. */
function canRun(library: string, { name }: Job): boolean {
  return library !== "json-pack" || OWN_WORKLOADS.some((own) => own.name === name);
}

async function measureJob(
  job: Job,
  workers: ReadonlyMap<string, Worker>,
  { rounds, roundMs }: Settings,
): Promise<Row> {
  // A trial has three operations: encodeInto, encode and decode.
  const runTrial = async (worker: Worker): Promise<Timing> =>
    JSON.parse(await worker.sendRequest(`${job.name} ${roundMs / 3}`));
  const samples = await runInterleaved([...workers.values()], runTrial, rounds);
  return { job, timings: new Map([...workers.keys()].map((name, index) => [name, samples[index]])) };
}
