import { isDeepStrictEqual } from "node:util";
import * as fc from "fast-check";
import type { LoadedSchema } from "../../../../idl/index.ts";
import type { Codec } from "../../../../xdr/index.ts";
import { loadCodecs } from "../schema/load-module.ts";
import { Arbitraries } from "../values/arbitraries.ts";
import { type EchoResult, echoThroughC } from "./c-echo.ts";
import { listCTypes } from "./c-program.ts";
import type { Unit } from "./rpcgen-source.ts";

interface CrossCheckOptions {
  /** The seed of the random values. Default: 1. */
  readonly seed?: number;
  /** The number of values to generate for each type. Default: 100. */
  readonly valuesPerType?: number;
}

/** The result of round-tripping one value through the C program. */
export interface RoundTripResult {
  readonly type: string;
  readonly value: unknown;
  /** The icsgen codec's encoding of `value`. Absent if encoding failed. */
  readonly icsgenHex?: string;
  /** The C program's re-encoding. Absent if C could not decode or re-encode `icsgenHex`. */
  readonly cHex?: string;
  /** Describes the mismatch. Absent if the two implementations agree. */
  readonly problem?: string;
}

export interface CrossCheckReport {
  readonly seed: number;
  readonly roundTrips: readonly RoundTripResult[];
}

/**
 * Round-trips seeded values of each type between icsgen's codecs for `schema` and rpcgen's routines for `unit`.
 * Throws a `ToolchainError` if the C program cannot be built.
 */
export async function runCrossCheck(
  unit: Unit,
  schema: LoadedSchema,
  { seed = 1, valuesPerType = 100 }: CrossCheckOptions = {},
): Promise<CrossCheckReport> {
  const getCodec = await loadCodecs(schema);
  const arbitraries = new Arbitraries(schema);
  const encoded: RoundTripResult[] = [];
  for (const definition of listCTypes(schema)) {
    const values = await fc.sample(arbitraries.createArbitrary(definition), { seed, numRuns: valuesPerType });
    for (const value of values) encoded.push(encodeValue(definition.name, value, getCodec(definition.name)));
  }
  const unencodable = encoded.filter(({ problem }) => problem !== undefined);
  const sent = encoded.filter(({ problem }) => problem === undefined);
  const echoes = echoThroughC(
    { ...unit, files: [...schema.followed, ...unit.files] },
    schema,
    sent.map(({ type, icsgenHex = "" }) => ({ type, hex: icsgenHex })),
  );
  const returned = sent.map((roundTrip, index) =>
    verifyEcho(roundTrip, echoes[index], getCodec(roundTrip.type)),
  );
  return { seed, roundTrips: [...unencodable, ...returned] };
}

function encodeValue(type: string, value: unknown, codec: Codec<unknown>): RoundTripResult {
  try {
    return { type, value, icsgenHex: codec.encode(value).toHex() };
  } catch (error) {
    return { type, value, problem: `icsgen's codec could not encode the value: ${error}` };
  }
}

function verifyEcho(sent: RoundTripResult, echo: EchoResult, codec: Codec<unknown>): RoundTripResult {
  if ("error" in echo) return { ...sent, problem: echo.error };
  const roundTrip = { ...sent, cHex: echo.hex };
  if (echo.hex !== sent.icsgenHex)
    return { ...roundTrip, problem: "C re-encoded the value as different bytes" };
  try {
    if (isDeepStrictEqual(codec.decode(Buffer.from(echo.hex, "hex")), sent.value)) return roundTrip;
    return { ...roundTrip, problem: "icsgen's codec decoded C's bytes to a different value" };
  } catch (error) {
    return { ...roundTrip, problem: `icsgen's codec could not decode C's bytes: ${error}` };
  }
}
