/** What the primary of `icsctl serve --workers` and its workers exchange. */
import type { ProgramVersion } from "../../../ics/common/transport.ts";
import type { Stats } from "../../../ics/stats.ts";

/** Set only in a worker. Its value is the worker's listen addresses, as a JSON array. */
export const LISTEN_VARIABLE = "ICSCTL_WORKER_LISTEN";

/** The discriminator is named `icsctl`, since the handler module may send messages on the same channel. */
export type WorkerMessage =
  | {
      readonly icsctl: "ready";
      readonly addresses: readonly string[];
      /** The services that `--register` or `node.register()` requested. */
      readonly registrations: readonly ProgramVersion[];
    }
  | { readonly icsctl: "register"; readonly registrations: readonly ProgramVersion[] }
  | { readonly icsctl: "stats"; readonly stats: Stats };

export const STATS_REQUEST = "icsctl:stats";
