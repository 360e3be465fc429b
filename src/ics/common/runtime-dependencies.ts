import type { Deadlines } from "./deadlines.ts";
import type { Events } from "./events.ts";
import type { Limits } from "./limits.ts";
import type { Operations } from "./operations.ts";

/** The objects that the client runtime and the server runtime of one node share. */
export interface RuntimeDependencies {
  readonly limits: Limits;
  readonly deadlines: Deadlines;
  readonly events: Events;
  readonly operations: Operations;
}
