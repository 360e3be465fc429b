import { escapeControlCharacters } from "../../util/text.ts";

/** The gRPC status codes that etcd's errors carry. */
export const INVALID_ARGUMENT = 3;
export const NOT_FOUND = 5;
export const PERMISSION_DENIED = 7;
export const FAILED_PRECONDITION = 9;
export const OUT_OF_RANGE = 11;
const UNAVAILABLE = 14;
export const UNAUTHENTICATED = 16;

const MAX_QUOTED_CHARACTERS = 200;

const HINTS: readonly (readonly [RegExp, string])[] = [
  [/user name is empty/, "set etcd.username and etcd.password, or pass --etcd-user to icsctl"],
  [/permission denied/, "grant the etcd user readwrite on the prefix ics/CLUSTER/"],
  [/CommonName/, "use a client certificate with no Common Name, and set etcd.username and etcd.password"],
  [/HTTP request to an HTTPS server/, "use an https:// endpoint"],
  [/^HTTP 404/, "use the client URL of etcd 3.4 or later, started with --enable-grpc-gateway=true"],
  [/^HTTP /, "expected etcd's JSON: check the endpoint, and any proxy in front of etcd"],
];

function appendHint(message: string): string {
  const hint = HINTS.find(([pattern]) => pattern.test(message))?.[1];
  return hint ? `${message}; ${hint}` : message;
}

/** An error response from etcd. The request is not retried, since every endpoint would reject it. */
export class EtcdError extends Error {
  readonly status: number | undefined;

  constructor(message: string, status: number | undefined) {
    super(message);
    this.status = status;
  }
}

export function hasStatus(error: unknown, ...statuses: number[]): error is EtcdError {
  return error instanceof EtcdError && statuses.some((status) => status === error.status);
}

interface Status {
  readonly message?: string;
  readonly code?: number;
  readonly grpc_code?: number;
}

interface Body extends Status {
  readonly header?: object;
  readonly result?: object;
  readonly error?: string | Status;
}

function parseJson(text: string): Body | undefined {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** Returns the result in a response body, or throws its error. `secret` is removed from quoted text. */
export function parseResponse(
  httpStatus: number | undefined,
  text: string,
  secret: string | undefined,
): object {
  const body = parseJson(text);
  if (body?.header || body?.result) return body;
  // A stream wraps its error, and a unary call does not.
  const { message, code, grpc_code = code } = (typeof body?.error === "object" ? body.error : body) ?? {};
  if (typeof message === "string" && grpc_code !== undefined && grpc_code <= UNAUTHENTICATED) {
    const description = appendHint(escapeControlCharacters(message));
    throw grpc_code === UNAVAILABLE
      ? new Error(description)
      : new EtcdError(`etcd: ${description}`, grpc_code);
  }
  // A proxy's error page may quote the request.
  const redacted = secret
    ? text.replaceAll(JSON.stringify(secret).slice(1, -1), "***").replaceAll(secret, "***")
    : text;
  const quoted = escapeControlCharacters(redacted.trim().slice(0, MAX_QUOTED_CHARACTERS));
  throw new Error(appendHint(`HTTP ${httpStatus} "${quoted}"`));
}
