import type { Schema } from "../../idl/schema.ts";
import type { Unit } from "../../src/cli/icsctl/wirecheck/rpcgen-source.ts";

export interface Codec {
  encode(value: unknown): Uint8Array;
  encodeInto?(value: unknown, target: Uint8Array): number;
  decode(bytes: Uint8Array): unknown;
}

/** The exports of the adapter module for one JavaScript library. */
export interface Implementation {
  createCodec(schema: Schema, type: string): Codec | Promise<Codec>;
}

/** A workload as serialized for a worker process. */
export interface Job {
  readonly name: string;
  readonly group: "fixed" | "random";
  readonly unit: Unit;
  readonly schema: Schema;
  readonly type: string;
  /** The values that a trial cycles through. */
  readonly encodings: readonly Uint8Array[];
}

/**
 * A worker's response: the nanoseconds per value of each operation. An encode operation has one time for decoded
 * values, followed by one for flat strings if the values contain strings.
 */
export interface Timing {
  readonly encodeInto: readonly number[];
  readonly encode: readonly number[];
  readonly decode: readonly number[];
}
