import { checkServiceChannel, ics_default_chan } from "../common/channels.ts";
import { createMismatchFailure, createNotRunFailure, type Failure } from "../common/errors.ts";
import type { ServiceInfo } from "../common/operations.ts";
import type { Peer } from "../common/transport.ts";
import type { Routine } from "./handle.ts";

/** A service and the lookup function for its routines. */
export interface Registration {
  readonly service: ServiceInfo;
  /** True for a service that the node itself provides. `Registry.services` omits it. */
  readonly isBuiltIn?: boolean;
  getRoutine(procedure: number, peer: Peer): Routine | Failure;
}

/** The statistics key shared by all unregistered programs, so that peers cannot add entries without bound. */
const UNSERVED: ServiceInfo = { name: "unserved", program: 0, version: 0 };

function createRejectingRegistration(failure: Failure): Registration {
  return { service: UNSERVED, getRoutine: () => failure };
}

const UNAVAILABLE = createRejectingRegistration(createNotRunFailure("PROG_UNAVAIL"));

/** The registered services of a node, by program and version number. */
export class Registry {
  /** Returns the registration for an unregistered program or version. Set by a gateway. */
  getFallback: ((program: number, version: number) => Registration) | undefined;
  private readonly programs = new Map<number, Map<number, Registration>>();
  private lastFound: Registration | undefined;

  get services(): ServiceInfo[] {
    return [...this.programs.values()].flatMap((versions) =>
      [...versions.values()].filter((each) => !each.isBuiltIn).map((each) => each.service),
    );
  }

  addRegistration(registration: Registration): void {
    const { name, program, version, channel = ics_default_chan } = registration.service;
    checkServiceChannel(channel);
    this.lastFound = undefined;
    const versions = this.programs.getOrInsertComputed(program, () => new Map());
    if (versions.has(version))
      throw new Error(`${name}: program ${program} version ${version} is already served`);
    versions.set(version, registration);
  }

  /** Throws an `Error` if `service` has no registration. Calls that were already received keep their routines. */
  removeRegistration({ name, program, version }: ServiceInfo): void {
    const versions = this.programs.get(program);
    if (!versions?.has(version) || versions.get(version)?.isBuiltIn)
      throw new Error(`${name}: program ${program} version ${version} is not served`);
    this.lastFound = undefined;
    versions.delete(version);
    if (versions.size === 0) this.programs.delete(program);
  }

  find(program: number, version: number): Registration {
    const { lastFound } = this;
    if (lastFound?.service.program === program && lastFound.service.version === version) return lastFound;
    const versions = this.programs.get(program);
    const registration = versions?.get(version) ?? this.getFallback?.(program, version);
    this.lastFound = registration;
    if (registration) return registration;
    if (!versions) return UNAVAILABLE;
    return createRejectingRegistration(createMismatchFailure([...versions.keys()]));
  }
}
