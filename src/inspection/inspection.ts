import { createNotRunFailure } from "../ics/common/errors.ts";
import type { Service } from "../ics/common/service.ts";
import type { Ics } from "../ics/engine.ts";
import { createRegistration, type Handlers } from "../ics/server/handlers.ts";
import { getTrafficStats, getUsageStats, ics_stat } from "../ics/stats.ts";
import { ICS_NODE } from "./inspection.gen.ts";

const UNAVAILABLE = createNotRunFailure("PROG_UNAVAIL");

/** Serves `inspection.x` to ICS peers only, since an ONC RPC listener does not authenticate its clients. */
export function serveInspection(ics: Ics): void {
  const handlers: Handlers<typeof ICS_NODE> = {
    STAT: () => ics_stat(ics),
    USAGE: () => getUsageStats(ics),
    TRAFFIC: () => getTrafficStats(ics),
    VIEW: () =>
      ics.view
        ? { ...ics.view, members: ics.view.members.map((member) => ({ incarnation: "", ...member })) }
        : null,
    DESCRIBE: () =>
      ics.services.map(({ name, program, version, description = "" }) => ({
        name,
        programNumber: program,
        versionNumber: version,
        text: description,
      })),
  };
  const { service, getRoutine: routine } = createRegistration(ICS_NODE as Service, handlers, []);
  ics.addService({
    service,
    isBuiltIn: true,
    getRoutine: (number, peer) => (peer.incarnation === undefined ? UNAVAILABLE : routine(number, peer)),
  });
}
