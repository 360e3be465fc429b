import { RpcError } from "../common/errors.ts";
import type { Procedure, Service } from "../common/service.ts";
import type { CallOptions } from "./call-options.ts";
import { type ClientBinding, createClient, mapProcedures, type Stub, type Ticket } from "./create-client.ts";

/** The result or error of a broadcast call at one target. */
export type BroadcastResult<Result> = { readonly target: string | number } & (
  | { readonly ok: true; readonly result: Result }
  | { readonly ok: false; readonly error: RpcError }
);

/**
 * Calls one procedure on every target, in the styles of `Stub`. Results are in target order. The promise
 * rejects only for invalid arguments or options, never with an `RpcError`.
 */
export interface BroadcastStub<Args extends unknown[], Result> {
  (...args: [...Args, options?: CallOptions]): Promise<BroadcastResult<Result>[]>;
  send(...args: [...Args, options?: CallOptions]): Ticket<BroadcastResult<Result>[]>;
  message(...args: [...Args, options?: CallOptions]): Promise<BroadcastResult<void>[]>;
}

/** The broadcast stubs of a service: `Broadcast<typeof CALC_V1>`. */
export type Broadcast<S extends Service<object>> = {
  readonly [Name in keyof S["procedures"]]: S["procedures"][Name] extends Procedure<infer Args, infer Result>
    ? BroadcastStub<Args, Result>
    : never;
};

type Target = string | number;
type AnyStub = Stub<unknown[], unknown>;

function collectResults<Result>(
  targets: readonly Target[],
  calls: Promise<Result>[],
): Promise<BroadcastResult<Result>[]> {
  const waitForResult = (target: Target, index: number): Promise<BroadcastResult<Result>> =>
    calls[index].then(
      (result) => ({ target, ok: true, result }),
      (error) => {
        // Any other error, such as an argument out of range, is a usage error and not specific to a target.
        if (error instanceof RpcError) return { target, ok: false, error };
        throw error;
      },
    );
  return Promise.all(targets.map(waitForResult));
}

/** Creates the broadcast stubs of a service. Each call invokes `getTargets`. */
export function createBroadcast(
  binding: Omit<ClientBinding, "target">,
  getTargets: () => readonly Target[],
): Record<string, BroadcastStub<unknown[], unknown>> {
  let clients = new Map<Target, Record<string, AnyStub>>();

  return mapProcedures(binding.service, (name) => {
    const callEachTarget = <T>(invokeStub: (stub: AnyStub) => T): [readonly Target[], T[]] => {
      const targets = getTargets();
      if (clients.size !== targets.length || !targets.every((target) => clients.has(target))) {
        clients = new Map(
          targets.map((target) => [target, clients.get(target) ?? createClient({ ...binding, target })]),
        );
      }
      return [
        targets,
        targets.map((target) => invokeStub((clients.get(target) as Record<string, AnyStub>)[name])),
      ];
    };
    return Object.assign((...args: unknown[]) => collectResults(...callEachTarget((stub) => stub(...args))), {
      message: (...args: unknown[]) => collectResults(...callEachTarget((stub) => stub.message(...args))),
      send: (...args: unknown[]): Ticket<BroadcastResult<unknown>[]> => {
        const [targets, tickets] = callEachTarget((stub) => stub.send(...args));
        let results: Promise<BroadcastResult<unknown>[]> | undefined;
        return {
          wait: () =>
            (results ??= collectResults(
              targets,
              tickets.map((ticket) => ticket.wait()),
            )),
          signal: (signal) => {
            for (const ticket of tickets) ticket.signal(signal);
          },
        };
      },
    });
  });
}
