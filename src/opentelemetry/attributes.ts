/** The names and attributes of spans, by version 1.45 of OpenTelemetry's semantic conventions for RPC. */
import type { Attributes } from "@opentelemetry/api";
import type { RpcErrorCode } from "../ics/common/errors.ts";
import type { Operation } from "../ics/common/operations.ts";

const SYSTEM_NAME = "ics_rpc";

function formatMethod({ service, name, number }: Operation): string {
  return `${service.name}/${name || number}`;
}

/** Peers choose the numbers of undeclared procedures, so those must not become span names. */
export function getSpanName(operation: Operation): string {
  return operation.isDeclared ? formatMethod(operation) : SYSTEM_NAME;
}

export function getMethodAttributes(operation: Operation): Attributes {
  const method = formatMethod(operation);
  return operation.isDeclared
    ? { "rpc.system.name": SYSTEM_NAME, "rpc.method": method }
    : { "rpc.system.name": SYSTEM_NAME, "rpc.method": "_OTHER", "rpc.method_original": method };
}

/** Returns `PREFIX.address` and `PREFIX.port`, as far as `address` has them. */
export function getAddressAttributes(prefix: "server" | "network.peer", address = ""): Attributes {
  const url = URL.parse(address);
  const host = url?.protocol === "unix:" ? address.slice("unix://".length) : url?.hostname;
  if (!url || !host) return {};
  const attributes: Attributes = { [`${prefix}.address`]: host.replace(/^\[(.*)\]$/, "$1") };
  if (url.port) attributes[`${prefix}.port`] = Number(url.port);
  return attributes;
}

export function getStatusAttributes(code: RpcErrorCode | undefined): Attributes {
  return code ? { "rpc.status_code": code, "error.type": code } : { "rpc.status_code": "OK" };
}
