import { within } from "../../../../xdr/error.ts";
import { createMismatchError, type ParseState, quoteText } from "../../../../xdr/json/converter.ts";
import { opaque } from "../../../../xdr/json/scalars.ts";
import { checkSyntax } from "../../../../xdr/json/syntax.ts";
import { suggestName } from "../../../../xdr/suggest.ts";
import { encodeCredential } from "../../../ics/common/credentials.ts";
import { RPC_ERROR_CODES } from "../../../ics/common/errors.ts";
import type { AuthSys } from "../../../ics/common/transport.ts";
import { getErrorMessage } from "../../../util/text.ts";
import { areBytesEqual } from "./body-codec.ts";
import type { ProcedureInfo, ProcedureTable } from "./procedure-table.ts";
import type { RecordedCall, RecordedStatus } from "./recorded-call.ts";

type Fields = Readonly<Record<string, unknown>>;
type ProcedureNumbers = Pick<RecordedCall, "program" | "version" | "procedure">;

const NUMBER_FIELDS = ["program", "version", "procedure"] as const;
const DETAIL_FIELDS = ["low", "high", "authStatus"] as const;
const CALL_FIELDS = ["time", "client", "server", "xid", "name", "auth", "args", "argsHex", ...NUMBER_FIELDS];
const FIELDS = [...CALL_FIELDS, "status", "result", "resultHex", "durationMs", ...DETAIL_FIELDS];
const STATUSES = ["SUCCESS", "NO_REPLY", ...RPC_ERROR_CODES];
const TIME = /^(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)(?:\.(\d{1,9}))?(Z|[+-]\d\d:\d\d)$/;
const NOBODY = 65_534;
const PARSE_STATE: ParseState = { depth: 0, keyCount: 0, ownsInput: false };

function createFieldError(name: string, expected: string, actual: unknown): unknown {
  return within(createMismatchError(expected, actual), name);
}

function isObject(json: unknown): json is Fields {
  return typeof json === "object" && json !== null && !Array.isArray(json);
}

function getUint(fields: Fields, name: string): number | undefined {
  const value = fields[name];
  if (value === undefined) return undefined;
  if (typeof value === "number" && value >>> 0 === value) return value >>> 0;
  throw createFieldError(name, "an integer from 0 to 4294967295", value);
}

function getString(fields: Fields, name: string): string | undefined {
  const value = fields[name];
  if (value === undefined || typeof value === "string") return value;
  throw createFieldError(name, "a string", value);
}

function parseTime(text: string | undefined): number {
  if (text === undefined) return 0;
  const [, dateTime, fraction = "", zone] = TIME.exec(text) ?? [];
  const timeMs = Date.parse(`${dateTime}${zone}`);
  if (Number.isNaN(timeMs))
    throw createFieldError("time", "a time such as 2027-01-07T10:00:00.000123Z", text);
  return timeMs * 1000 + Number(fraction.slice(0, 6).padEnd(6, "0"));
}

function parseAuth(json: unknown): AuthSys | undefined {
  if (json === undefined) return undefined;
  if (!isObject(json)) throw createFieldError("auth", "an object", json);
  if (Object.values(json).includes(null)) throw new Error("auth: a field is null");
  const auth = { stamp: 0, machinename: "", uid: NOBODY, gid: NOBODY, gids: [], ...json };
  try {
    encodeCredential(auth);
  } catch (cause) {
    throw new Error(`auth: ${getErrorMessage(cause)}`, { cause });
  }
  return auth;
}

function parseProcedureNumbers(fields: Fields, table: ProcedureTable): ProcedureNumbers {
  const name = getString(fields, "name");
  const [program, version, procedure] = NUMBER_FIELDS.map((each) => getUint(fields, each));
  if (program !== undefined && version !== undefined && procedure !== undefined) {
    const declaredName = table.find(program, version, procedure)?.name;
    if (name === undefined || declaredName === undefined || declaredName === name)
      return { program, version, procedure };
  }
  if (name === undefined) throw new Error("expected name, or all of program, version and procedure");
  const { service, number } = table.resolveName(name);
  const numbers = { program: service.program, version: service.version, procedure: number };
  const conflict = NUMBER_FIELDS.find((each) => fields[each] !== undefined && fields[each] !== numbers[each]);
  if (!conflict) return numbers;
  throw new Error(
    `name and ${conflict} disagree: ${name} has ${conflict} ${numbers[conflict]}, not ${fields[conflict]}`,
  );
}

function parseHex(fields: Fields, name: string): Uint8Array | undefined {
  try {
    return fields[name] === undefined
      ? undefined
      : (opaque.fromJson(fields[name], PARSE_STATE) as Uint8Array);
  } catch (error) {
    throw within(error, name);
  }
}

function parseBody(fields: Fields, name: "args" | "result", info: ProcedureInfo | undefined): Uint8Array {
  const json = fields[name];
  const hexBytes = parseHex(fields, `${name}Hex`);
  if (hexBytes && json === undefined) return hexBytes;
  if (!info) {
    if (json === undefined || (name === "args" && Array.isArray(json) && json.length === 0))
      return hexBytes ?? new Uint8Array();
    const subject = NUMBER_FIELDS.map((each) => `${each} ${fields[each]}`).join(", ");
    throw new Error(`cannot encode ${name}: pass --idl with a file that defines ${subject}`);
  }
  const codec = name === "args" ? info.argsCodec : info.resultCodec;
  if (json === undefined) {
    if (codec.valueCount > 0) throw new Error(`missing field: ${info.name} requires ${name} or ${name}Hex`);
    return new Uint8Array();
  }
  const bytes = name === "args" ? info.argsFromJson(json) : info.resultFromJson(json);
  if (!hexBytes) return bytes;
  let detail = "";
  try {
    if (areBytesEqual(codec.fromJson(codec.toJson(hexBytes)), bytes)) return hexBytes;
  } catch (error) {
    detail = ` (${name}Hex cannot be decoded: ${getErrorMessage(error)})`;
  }
  throw new Error(`${name} and ${name}Hex disagree${detail}: remove the field that you did not edit`);
}

function parseStatus(fields: Fields, info: ProcedureInfo | undefined): RecordedStatus {
  const hasResult = fields.result !== undefined || fields.resultHex !== undefined;
  const status = getString(fields, "status") ?? (info?.isOneway && !hasResult ? "NO_REPLY" : "SUCCESS");
  if (!STATUSES.includes(status)) throw createFieldError("status", `one of ${STATUSES.join(", ")}`, status);
  if (hasResult && status !== "SUCCESS") throw new Error(`a call with status ${status} cannot have a result`);
  return status as RecordedStatus;
}

/** Parses one line of a recording. Throws an `Error` that names the invalid field. */
export function parseRecordedCall(text: string, table: ProcedureTable): RecordedCall {
  checkSyntax(text);
  const fields: unknown = JSON.parse(text);
  if (!isObject(fields)) throw createMismatchError("a JSON object", fields);
  const unknownField = Object.keys(fields).find((name) => !FIELDS.includes(name));
  if (unknownField !== undefined) {
    const hint = suggestName(unknownField, FIELDS) ?? `expected one of ${FIELDS.join(", ")}`;
    throw new Error(`unknown field ${quoteText(unknownField)}: ${hint}`);
  }
  const { durationMs } = fields;
  if (durationMs !== undefined && !Number.isFinite(durationMs))
    throw createFieldError("durationMs", "a number", durationMs);
  const numbers = parseProcedureNumbers(fields, table);
  const info = table.find(numbers.program, numbers.version, numbers.procedure);
  const status = parseStatus(fields, info);
  const call: RecordedCall = {
    timeUs: parseTime(getString(fields, "time")),
    client: getString(fields, "client") ?? "",
    server: getString(fields, "server") ?? "",
    xid: getUint(fields, "xid") ?? 0,
    ...numbers,
    auth: parseAuth(fields.auth),
    args: parseBody(fields, "args", info),
    status,
    result: status === "SUCCESS" ? parseBody(fields, "result", info) : undefined,
    durationMs: durationMs as number | undefined,
  };
  for (const name of DETAIL_FIELDS) if (fields[name] !== undefined) call[name] = getUint(fields, name);
  return call;
}
