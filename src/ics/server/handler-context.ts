import { getMonotonicMs } from "../../util/clock.ts";
import type { Context } from "../common/context.ts";
import { checkFailure, createAuthFailure, createNotRunFailure } from "../common/errors.ts";
import type { Metadata } from "../common/metadata.ts";
import type { AuthSys, CallerConnection, Peer } from "../common/transport.ts";
import type { ServerHandle } from "./handle.ts";

const AUTH_TOOWEAK = 5;

/** The `Context` of a received call: a view of its handle that exposes no internal state. */
export class HandlerContext implements Context {
  readonly #handle: ServerHandle;

  constructor(handle: ServerHandle) {
    this.#handle = handle;
  }

  get signal(): AbortSignal {
    return this.#handle.signal;
  }

  get peer(): Peer {
    return this.#handle.peer;
  }

  get auth(): AuthSys | undefined {
    return this.#handle.auth;
  }

  get principal(): string | undefined {
    return this.#handle.principal;
  }

  get metadata(): Metadata | undefined {
    return this.#handle.metadata;
  }

  get connection(): CallerConnection | undefined {
    return this.#handle.source.callerConnection;
  }

  get priority(): number {
    return this.#handle.priority;
  }

  get deadline(): number | undefined {
    const { deadline } = this.#handle;
    return deadline === Infinity ? undefined : Math.round(Date.now() + deadline - getMonotonicMs());
  }

  onSignal(listener: (name: string) => void): void {
    this.#handle.onSignal(listener);
  }

  refuseAuth(authStatus: number = AUTH_TOOWEAK): void {
    this.#handle.sendFailure(checkFailure(createAuthFailure(authStatus)));
  }

  refuseArguments(): void {
    this.#handle.sendFailure(createNotRunFailure("GARBAGE_ARGS"));
  }
}
