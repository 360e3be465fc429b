// The service definitions that `call` and `describe` use, and procedure lookup by name.

import { parseDescription } from "../../../../idl/description.ts";
import type { Procedure, Program, Schema, Version } from "../../../../idl/schema.ts";
import { suggestName } from "../../../../xdr/suggest.ts";
import type { CallOptions } from "../../../ics/client/call-options.ts";
import { ICS_MAX_PRIORITY } from "../../../ics/common/channels.ts";
import { ICS_NODE, type ServiceDescription } from "../../../inspection/inspection.gen.ts";
import type { Node } from "../../../node.ts";
import { getErrorMessage } from "../../../util/text.ts";
import { UsageError } from "../../common/run-program.ts";

const MAX_SERVICES = 4096;
/** Limit on the total length of one node's service names and descriptions. */
const MAX_DESCRIPTION_CHARS = 2 * 1024 * 1024;

export interface ServiceCatalog {
  /** One schema for all `--idl` files, or one per service of a node, whose type names may collide. */
  readonly schemas: readonly Schema[];
  /** The node's services that have no IDL description. Undefined for a catalog from `--idl`. */
  readonly undescribed?: readonly ServiceDescription[];
}

export interface ResolvedProcedure {
  /** `VERSION.PROCEDURE`, such as `CALC_V1.ADD`. */
  readonly qualifiedName: string;
  readonly program: Program;
  readonly version: Version;
  readonly procedure: Procedure;
}

/** Fetches and parses the service descriptions of the node at `address`. */
export async function fetchCatalog(
  node: Node,
  address: string,
  options: CallOptions,
): Promise<ServiceCatalog> {
  const remote = node.client(ICS_NODE, address, { ...options, priority: ICS_MAX_PRIORITY });
  if (!/^ics:/i.test(address))
    throw new UsageError(
      `cannot fetch service descriptions from ${address}, which is not an ics:// address: pass --idl`,
    );
  const services = await remote.DESCRIBE();
  const charCount = services.reduce((sum, { name, text }) => sum + name.length + text.length, 0);
  if (services.length > MAX_SERVICES || charCount > MAX_DESCRIPTION_CHARS) {
    throw new Error(
      `${address} describes ${services.length} services in ${charCount} characters, ` +
        `but the limits are ${MAX_SERVICES} services and ${MAX_DESCRIPTION_CHARS} characters: pass --idl`,
    );
  }
  try {
    return {
      schemas: services.filter(({ text }) => text).map(({ name, text }) => parseDescription(text, name)),
      undescribed: services.filter(({ text }) => !text),
    };
  } catch (error) {
    throw new Error(
      `${address} returned an invalid service description: pass --idl\n${getErrorMessage(error)}`,
    );
  }
}

export function listProcedures({ schemas }: ServiceCatalog): ResolvedProcedure[] {
  return schemas.flatMap((schema) =>
    schema.programs.flatMap((program) =>
      program.versions.flatMap((version) =>
        version.procedures.map((procedure) => {
          return { qualifiedName: `${version.name}.${procedure.name}`, program, version, procedure };
        }),
      ),
    ),
  );
}

/** Returns every match for `name`, which is `PROCEDURE`, `VERSION.PROCEDURE` or `PROGRAM.VERSION.PROCEDURE`. */
export function findProceduresByName(catalog: ServiceCatalog, name: string): ResolvedProcedure[] {
  return listProcedures(catalog).filter(({ program, qualifiedName }) =>
    `.${program.name}.${qualifiedName}`.endsWith(`.${name}`),
  );
}

export function findProcedure(catalog: ServiceCatalog, name: string): ResolvedProcedure {
  const matches = findProceduresByName(catalog, name);
  if (matches.length === 0) throw createUnknownNameError(catalog, "procedure", name);
  if (matches.length === 1) return matches[0];
  const qualifiedNames = matches.map(({ qualifiedName }) => qualifiedName);
  const areDistinct = new Set(qualifiedNames).size === qualifiedNames.length;
  const candidates = areDistinct
    ? qualifiedNames
    : matches.map(({ program, qualifiedName }) => `${program.name}.${qualifiedName}`);
  throw new UsageError(`procedure name '${name}' is ambiguous: use one of ${candidates.join(", ")}`);
}

export function createUnknownNameError(
  catalog: ServiceCatalog,
  kind: string,
  name: string,
  otherNames: string[] = [],
): Error {
  const procedureNames = listProcedures(catalog).flatMap(({ qualifiedName, procedure }) => [
    procedure.name,
    qualifiedName,
  ]);
  const hint =
    suggestName(name, [...procedureNames, ...otherNames]) ??
    (catalog.undescribed
      ? "pass --idl if the node has no description of the service"
      : "run 'icsctl describe' to list the definitions");
  return new UsageError(`unknown ${kind} '${name}': ${hint}`);
}
