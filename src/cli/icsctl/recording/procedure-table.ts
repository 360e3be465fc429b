import type { Procedure, Schema, Type } from "../../../../idl/schema.ts";
import type { Json } from "../../../../xdr/index.ts";
import { createJsonError, createMismatchError } from "../../../../xdr/json/converter.ts";
import type { Service } from "../../../ics/common/service.ts";
import type { Codecs } from "../schema/load-module.ts";
import { BodyCodec } from "./body-codec.ts";

/** What the IDL declares about one procedure. The conversions throw `XdrError` for invalid input. */
export interface ProcedureInfo {
  /** `VERSION.PROCEDURE`, such as `CALC_V1.ADD`. */
  readonly name: string;
  readonly number: number;
  readonly isOneway: boolean;
  readonly service: Service;
  /** The procedure's key in `service.procedures`. */
  readonly key: string;
  readonly parameterTypes: readonly Type[];
  /** Undefined for `void`. */
  readonly resultType: Type | undefined;
  readonly argsCodec: BodyCodec;
  readonly resultCodec: BodyCodec;
  /** Returns one element for each parameter. Ignores trailing bytes and padding, as a server does. */
  argsToJson(bytes: Uint8Array): Json[];
  argsFromJson(json: unknown): Uint8Array;
  /** Returns null for `void`. Ignores trailing bytes and padding, as a client does. */
  resultToJson(bytes: Uint8Array): Json;
  resultFromJson(json: unknown): Uint8Array;
}

export interface ProcedureTable {
  /** Every procedure, in source order. */
  readonly procedures: readonly ProcedureInfo[];
  find(program: number, version: number, procedure: number): ProcedureInfo | undefined;
  /** Accepts the names that `icsctl call` accepts. Throws if `name` is unknown or ambiguous. */
  resolveName(name: string): ProcedureInfo;
}

const EMPTY_TABLE: ProcedureTable = {
  procedures: [],
  find: () => undefined,
  resolveName(name) {
    throw new Error(`cannot resolve the procedure name '${name}': pass --idl`);
  },
};

function createProcedureInfo(
  service: Service,
  versionName: string,
  procedure: Procedure,
  getCodecs: (type: Type) => Codecs,
): ProcedureInfo {
  const { number, result: resultType } = procedure;
  const name = `${versionName}.${procedure.name}`;
  const parameterTypes = procedure.parameters.map(({ type }) => type);
  const argsCodec = new BodyCodec("args", parameterTypes.map(getCodecs));
  const resultCodec = new BodyCodec("result", resultType ? [getCodecs(resultType)] : []);
  return {
    name,
    number,
    isOneway: procedure.oneway,
    service,
    key: Object.keys(service.procedures).find((key) => service.procedures[key].number === number) as string,
    parameterTypes,
    resultType,
    argsCodec,
    resultCodec,
    argsToJson: (bytes) => argsCodec.toJson(bytes),
    argsFromJson(json) {
      if (!Array.isArray(json))
        throw createMismatchError(
          `args to be an array, with one element for each parameter of ${name}`,
          json,
        );
      if (json.length !== parameterTypes.length)
        throw createJsonError(
          `${name} takes ${parameterTypes.length} argument(s), but args has ${json.length}`,
        );
      return argsCodec.fromJson(json);
    },
    resultToJson: (bytes) => resultCodec.toJson(bytes)[0] ?? null,
    resultFromJson(json) {
      if (!resultType && json !== null && json !== undefined)
        throw createMismatchError(`no result, since ${name} returns void`, json);
      return resultCodec.fromJson([json]);
    },
  };
}

/** Without a schema, returns an empty table and does not load the compiler. */
export async function loadProcedureTable(schema: Schema | undefined): Promise<ProcedureTable> {
  if (!schema) return EMPTY_TABLE;
  const { loadServices, loadTypeCodecs } = await import("../schema/load-module.ts");
  const { findProcedure } = await import("../schema/service-catalog.ts");
  const [services, getCodecs] = await Promise.all([loadServices(schema), loadTypeCodecs(schema)]);
  const procedures = schema.programs
    .flatMap(({ versions }) => versions)
    .flatMap((version, index) =>
      version.procedures.map((each) => createProcedureInfo(services[index], version.name, each, getCodecs)),
    );
  const byNumber = Map.groupBy(procedures, ({ number }) => number);
  const byName = new Map<string, ProcedureInfo>();
  const find: ProcedureTable["find"] = (program, version, procedure) =>
    byNumber
      .get(procedure)
      ?.find(({ service }) => service.program === program && service.version === version);
  return {
    procedures,
    find,
    resolveName: (name) =>
      byName.getOrInsertComputed(name, () => {
        const { program, version, procedure } = findProcedure({ schemas: [schema] }, name);
        return find(program.number, version.number, procedure.number) as ProcedureInfo;
      }),
  };
}
