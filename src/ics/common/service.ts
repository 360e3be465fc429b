import type { Reader, Writer } from "../../../xdr/index.ts";

/** What the stubs need of a client handle: they write its arguments and read its result. */
export interface ClientBuffers {
  readonly args: Writer;
  readonly result: Reader;
  /** Where the result's out-of-line buffers are to land, in order. */
  readonly outputBuffers: Uint8Array[];
}

/** What the stubs need of a server handle: they read its arguments and write its result. */
export interface ServerBuffers {
  readonly args: Reader;
  readonly result: Writer;
}

/** The stubs of one procedure, as `icsgen` writes them. */
export interface Procedure<Args extends unknown[] = unknown[], Result = unknown> {
  readonly number: number;
  /** How many arguments it declares. Call options stand after them. */
  readonly arity: number;
  /** It is never answered. */
  readonly oneway?: true;
  /** It may be sent again after a lost link. */
  readonly idempotent?: true;
  /** Signals are not forwarded to it. */
  readonly nosignal?: true;
  encodeArgs(handle: ClientBuffers, args: Args): void;
  decodeArgs(handle: ServerBuffers): Args;
  encodeResult(handle: ServerBuffers, result: Result): void;
  decodeResult(handle: ClientBuffers): Result;
}

/** One `version` block of a `.x` file, as `icsgen` writes it. */
export interface Service<Procedures = Record<string, Procedure>> {
  readonly name: string;
  readonly program: number;
  readonly version: number;
  /** Defaults to the channel that services share. */
  readonly channel?: number;
  readonly procedures: Procedures;
  /** This version and the types that it reaches, as `.x` and `.svc` text. A node gives it to its ICS peers. */
  readonly description?: string;
}
