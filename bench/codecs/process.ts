// Benchmarks one JavaScript library. Usage: `process.ts LIBRARY JOBS_FILE`. Responds to each input line `NAME MS`
// with the `Timing` of job NAME, as JSON.
import { readFileSync } from "node:fs";
import { deserialize } from "node:v8";
import { measureNs } from "../time.ts";
import { serveRequests } from "../worker.ts";
import type { Implementation, Job, Timing } from "./implementation.ts";

/** Runs for `durationMs`, and returns the nanoseconds per value. */
type Trial = (durationMs: number) => number;

const WARM_UP_MS = 15;
/** The number of passes over a job's values after which V8 has optimized the functions that they use. */
const WARM_UP_PASS_COUNT = 2000;

const [library, jobsFile] = process.argv.slice(2);
const { createCodec }: Implementation = await import(`./${library}.ts`);
const target = new Uint8Array(1024 * 1024);

function createTrial<Input>(inputs: readonly Input[], operation: (input: Input) => unknown): Trial {
  const processInputs = (): unknown => {
    let result: unknown;
    for (let index = 0; index < inputs.length; index++) result = operation(inputs[index]);
    return result;
  };
  return (durationMs) => measureNs(processInputs, durationMs) / inputs.length;
}

/** Each value may use other functions, so the time limit is proportional to the number of values. */
function warmUpTrial(trial: Trial, { encodings }: Job): void {
  const msPerValue = (trial(WARM_UP_MS) * WARM_UP_PASS_COUNT) / 1e6;
  trial(Math.min(msPerValue, WARM_UP_MS) * encodings.length);
}

/**
 * Replaces each string in `container` with a flat copy, and returns the string count. A decoded string may be a
 * slice of a longer one, which V8 reads at a different speed.
 */
function flattenStrings(container: object): number {
  let stringCount = 0;
  for (const [key, member] of Object.entries(container)) {
    if (typeof member === "string") {
      Reflect.set(container, key, JSON.parse(JSON.stringify(member)));
      stringCount++;
    } else if (typeof member === "object" && member !== null && !ArrayBuffer.isView(member)) {
      stringCount += flattenStrings(member);
    }
  }
  return stringCount;
}

async function createTrials(job: Job): Promise<Record<keyof Timing, Trial[]>> {
  const codec = await createCodec(job.schema, job.type);
  const encodings = job.encodings.map((bytes) => new Uint8Array(bytes));
  const decodeValue = (bytes: Uint8Array): unknown => codec.decode(bytes);
  const decodeTrial = createTrial(encodings, decodeValue);
  // Warms up before retaining values. If the first objects from a literal survive garbage collection, V8
  // pretenures later ones, which would penalize a library arbitrarily.
  warmUpTrial(decodeTrial, job);
  const inputs = [encodings.map(decodeValue)];
  if (library === "ics-rpc") {
    const values = encodings.map(decodeValue);
    if (flattenStrings(values) > 0) inputs.push(values);
  }
  for (const [index, value] of inputs.flatMap((values) => [...values.entries()])) {
    const results = [codec.encode(value)];
    if (codec.encodeInto) results.push(target.subarray(0, codec.encodeInto(value, target)));
    if (results.some((bytes) => Buffer.compare(bytes, encodings[index]) !== 0))
      throw new Error(`${library} re-encoded value ${index} of workload ${job.name} to different bytes`);
  }
  const trials = {
    encodeInto: codec.encodeInto
      ? inputs.map((values) => createTrial(values, (value) => codec.encodeInto?.(value, target)))
      : [],
    encode: inputs.map((values) => createTrial(values, (value) => codec.encode(value))),
    decode: [decodeTrial],
  };
  for (const trial of [...trials.encodeInto, ...trials.encode]) warmUpTrial(trial, job);
  return trials;
}

const trialsByJob = new Map<string, Record<keyof Timing, Trial[]>>();
for (const job of deserialize(readFileSync(jobsFile)) as Job[])
  trialsByJob.set(job.name, await createTrials(job));

function measureJob(name: string, durationMs: number): Timing {
  const trials = trialsByJob.get(name);
  if (!trials) throw new Error(`${jobsFile} has no job named '${name}'`);
  const [encodeInto, encode, decode] = [trials.encodeInto, trials.encode, trials.decode].map((variants) =>
    variants.map((trial) => trial(durationMs)),
  );
  return { encodeInto, encode, decode };
}

// A later job may have deoptimized code that it shares with an earlier one.
for (const name of trialsByJob.keys()) measureJob(name, WARM_UP_MS / 3);

await serveRequests((line) => {
  const [name, durationMs] = line.split(" ");
  return JSON.stringify(measureJob(name, Number(durationMs)));
});
