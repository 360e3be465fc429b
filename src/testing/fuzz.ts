/** Shared code of the fuzz tests: the test runner, and mutations of valid inputs. */
import { randomInt } from "node:crypto";
import { createContext, Script } from "node:vm";
import type { Arbitrary } from "fast-check";
import * as fc from "fast-check";
import { test } from "vitest";

const SECONDS = Number(process.env.FUZZ_SECONDS ?? 0);
const SEED = Number(process.env.FUZZ_SEED ?? (SECONDS > 0 ? randomInt(2 ** 31) : 1));
const CASE_TIMEOUT_MS = 20_000;
/** Shrinking a case that times out would take hours, so the smallest case found in 40 s is reported. */
const REPORTING = {
  includeErrorInReport: true,
  plugins: [fc.interruptAfterTimeLimit(40_000, { failOnInterrupt: true })],
};

/** Checks an input, and returns the name of its outcome. */
type Check<T> = (input: T) => string | Promise<string>;

const RUN = new Script("run()");
const context = createContext({});

/** Runs `run` with a V8 timeout, because vitest's timeout cannot interrupt a synchronous loop. */
export function runWithTimeout<T>(run: () => T): T {
  context.run = run;
  return RUN.runInContext(context, { timeout: CASE_TIMEOUT_MS });
}

/** Defines a test of `cases` inputs, repeated for `FUZZ_SECONDS` if set. Each of `outcomes` must occur. */
export function defineFuzzTest<T>(
  name: string,
  { cases, outcomes }: { cases: number; outcomes: string[] },
  prepare: () => Promise<[Arbitrary<T>, Check<T>]>,
) {
  test(name, { timeout: SECONDS * 1000 + 120_000 }, async ({ expect }) => {
    const [inputs, check] = await prepare();
    const counts: Record<string, number> = {};
    const property = fc.property(inputs, async (input) => {
      const outcome = await runWithTimeout(() => check(input));
      counts[outcome] = (counts[outcome] ?? 0) + 1;
    });
    const start = Date.now();
    let runCount = 0;
    do {
      await fc.assert(property, { seed: SEED + runCount, numRuns: cases, ...REPORTING });
      runCount += cases;
    } while (Date.now() - start < SECONDS * 1000);
    if (SECONDS > 0)
      console.log(`${name}: ${runCount} cases, ${Date.now() - start} ms, seed ${SEED}`, counts);
    expect(Object.keys(counts)).toEqual(expect.arrayContaining(outcomes));
  });
}

export interface Edit<T> {
  kind: "replace" | "insert" | "delete" | "copy" | "repeat" | "cut";
  at: number;
  from: number;
  length: number;
  piece: T;
}

const INDEX = fc.noBias(fc.nat(0xffff));

/** Generates one to three edits, which insert values from `pieces` or rearrange existing items. */
export function createEditsArbitrary<T>(pieces: Arbitrary<T>): Arbitrary<Edit<T>[]> {
  const kind = fc.constantFrom("replace", "replace", "insert", "delete", "copy", "copy", "repeat", "cut");
  const length = fc.constantFrom(1, 1, 1, 2, 3, 8);
  const edit = fc.record({ kind, at: INDEX, from: INDEX, length, piece: pieces });
  return fc.oneof(fc.tuple(edit), fc.array(edit, { minLength: 1, maxLength: 3 }));
}

export function applyEdits<T>(original: readonly T[], changes: readonly Edit<T>[]): T[] {
  const items = [...original];
  for (const { kind, at, from, length, piece } of changes) {
    const [targetIndex, sourceIndex] = [at, from].map((index) => index % Math.max(items.length, 1));
    if (kind === "replace") items.splice(targetIndex, 1, piece);
    if (kind === "insert") items.splice(targetIndex, 0, piece);
    if (kind === "delete") items.splice(targetIndex, length);
    if (kind === "copy") items.splice(targetIndex, length, ...items.slice(sourceIndex, sourceIndex + length));
    if (kind === "repeat") items.splice(targetIndex, 0, ...items.slice(targetIndex, targetIndex + length));
    if (kind === "cut") items.length = targetIndex;
  }
  return items;
}

const BOUNDARY_VALUES = [63, 64, 255, 256, 300, 301, 400, 401, 1024, 0xffff, 0x1_0000, 0x7_0000, 0x8_0000];
const WORDS = fc.oneof(
  fc.integer({ min: -1, max: 9 }),
  fc.constantFrom(
    ...BOUNDARY_VALUES,
    2 ** 24,
    2 ** 25,
    2 ** 26,
    2 ** 31 - 1,
    2 ** 31,
    2 ** 31 + 4,
    0x7fc0_0001,
  ),
  fc.integer(),
);

/** Word edits preserve the alignment of later data. Byte edits reach flags, text and padding. */
export const MUTATIONS = fc.oneof(
  { weight: 3, arbitrary: fc.record({ width: fc.constant(4), changes: createEditsArbitrary(WORDS) }) },
  { weight: 1, arbitrary: fc.record({ width: fc.constant(1), changes: createEditsArbitrary(fc.nat(255)) }) },
);

export type Mutation = typeof MUTATIONS extends Arbitrary<infer T> ? T : never;

export function applyMutation(original: Uint8Array, { width, changes }: Mutation): Buffer {
  const bytes = Buffer.from(original);
  const length = Math.floor(bytes.length / width);
  const items = applyEdits(
    Array.from({ length }, (_, index) => bytes.readIntBE(width * index, width)),
    changes,
  );
  const result = Buffer.alloc(width * items.length);
  for (const [index, item] of items.entries()) {
    result.writeUIntBE((item >>> 0) % 256 ** width, width * index, width);
  }
  return result;
}

/**
 * Returns the result of `action`, or its error if that is an instance of `expected`. Rethrows other errors.
 */
export function catchExpectedError<T, E>(action: () => T, expected: new (...args: never[]) => E): T | E {
  try {
    return action();
  } catch (error) {
    if (error instanceof expected) return error;
    throw error;
  }
}
