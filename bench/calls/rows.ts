import { join } from "node:path";
import type { Result } from "../harness.ts";

/** The configuration passed to the client and server processes. */
export interface Job {
  /** The name of the workload that the client runs. */
  readonly workload: string;
  /** The number of concurrent calls. libtirpc uses one connection and one thread per call. Default 1. */
  readonly inFlight?: number;
  /** The ONC RPC transport. Default: ICS for ics-rpc, and TCP for libtirpc. */
  readonly scheme?: "tcp" | "tls" | "udp";
  /** The pre-shared key. Enables TLS. */
  readonly secret?: string;
  /** The RPCSEC_GSS protection level. Needs `scheme: "tcp"`. */
  readonly protection?: "integrity" | "privacy";
  /** True if the handlers of TOUCH and NOTE are async functions. */
  readonly hasAsyncHandlers?: boolean;
  /** If set, each trial starts new processes, and makes this many calls with no warm-up. */
  readonly coldCallCount?: number;
}

export interface Implementation extends Job, Pick<Result, "target" | "isHeadline"> {
  readonly library: "ics-rpc" | "libtirpc" | "grpc-js" | "socket";
  /** The name in the results table. Default: `library`. */
  readonly label?: string;
  /** The number of server processes. Default 1. */
  readonly serverCount?: number;
  /** True if the client connects over TCP to a gateway that forwards to the server. */
  readonly hasGateway?: boolean;
  /** If set, the gateway is `icsctl gateway` with these flags, in a temporary working directory. */
  readonly gatewayFlags?: readonly string[];
  /** True if the client and the server run on the same core. */
  readonly isPinned?: boolean;
}

const configureIcsRpc = (workload: string, overrides?: Partial<Implementation>): Implementation => ({
  library: "ics-rpc",
  workload,
  ...overrides,
});
const configureGrpc = (workload: string, overrides?: Partial<Implementation>): Implementation => ({
  library: "grpc-js",
  workload,
  ...overrides,
});
const configureLibtirpc = (workload: string, overrides?: Partial<Implementation>): Implementation => ({
  library: "libtirpc",
  label: overrides?.inFlight ? `libtirpc, ${overrides.inFlight} connections` : "libtirpc",
  workload,
  ...overrides,
});
const configureEcho = (overrides?: Partial<Implementation>): Implementation => ({
  library: "socket",
  label: "bare Node echo",
  workload: "call",
  ...overrides,
});

/** Returns a row of sequential calls. `shared` applies to the baselines as well as to ics-rpc. */
const configureSequentialRow = (
  own: Partial<Implementation>,
  shared?: Partial<Implementation>,
): Implementation[] => [
  configureIcsRpc("call", { ...own, ...shared }),
  configureLibtirpc("call", shared),
  configureEcho({ target: 0.9, ...shared }),
];

/** Returns a row that compares a gateway with and without `--record`. */
const configureRecordingRow = (flags: readonly string[], inFlight: number): Implementation[] => [
  configureIcsRpc("call", { inFlight, gatewayFlags: [...flags, "--record", "calls.jsonl"] }),
  configureIcsRpc("call", { inFlight, gatewayFlags: flags, label: "not recording", target: 0.5 }),
];

const configureGssRow = (protection: Job["protection"]): Implementation[] => [
  configureIcsRpc("call", { scheme: "tcp", protection, inFlight: 64 }),
  configureLibtirpc("call", { protection, inFlight: 8, target: 2 }),
];

/** Returns a row that compares `tls://` with `tcp://`. */
const configureTlsRow = (workload: string, inFlight = 1): Implementation[] => [
  configureIcsRpc(workload, { scheme: "tls", inFlight }),
  configureIcsRpc(workload, { scheme: "tcp", inFlight, label: "tcp://" }),
];

const IDL_FLAGS = ["--idl", join(import.meta.dirname, "../bench.x")];
const isHeadline = true;
const secret = crypto.randomUUID();

/** Matches the rows shown in the chart. The second implementation in each must be libtirpc. */
export const CHART_ROW_PATTERN = /^(TCP, )?(one at a time|64 in flight|one-way|1 MiB)/;

/** Each row lists the implementation under test, followed by its baselines. */
export const ROWS: Record<string, readonly Implementation[]> = {
  "one at a time": configureSequentialRow({}, { isHeadline }),
  "one at a time, one core": configureSequentialRow({}, { isPinned: true }),
  "first 1,000 calls": [
    configureIcsRpc("call", { coldCallCount: 1000 }),
    // The target halves the time of commit 5ba12ff, which measured 0.27x.
    configureEcho({ coldCallCount: 1000, target: 0.54, isHeadline }),
  ],
  "64 in flight": [
    configureIcsRpc("call", { inFlight: 64 }),
    configureLibtirpc("call", { inFlight: 8, target: 8, isHeadline }),
    configureGrpc("call", { inFlight: 64 }),
  ],
  "one-way": [
    configureIcsRpc("message"),
    configureLibtirpc("message", { label: "libtirpc, batched", target: 1.2, isHeadline }),
  ],
  "1 MiB arguments": [
    configureIcsRpc("put", { inFlight: 4 }),
    configureLibtirpc("put", { inFlight: 4, target: 1, isHeadline }),
    configureGrpc("put", { inFlight: 4 }),
  ],
  "1 MiB results": [
    configureIcsRpc("get", { inFlight: 4 }),
    configureLibtirpc("get", { inFlight: 4, target: 1, isHeadline }),
    configureGrpc("get", { inFlight: 4 }),
  ],
  "async handler, one at a time": [
    configureIcsRpc("call", { hasAsyncHandlers: true }),
    configureEcho({ target: 0.9 }),
  ],
  "async handler, 64 in flight": [
    configureIcsRpc("call", { hasAsyncHandlers: true, inFlight: 64 }),
    configureLibtirpc("call", { inFlight: 8, target: 8 }),
  ],
  "async handler, one-way": [
    configureIcsRpc("message", { hasAsyncHandlers: true }),
    configureLibtirpc("message", { label: "libtirpc, batched", target: 1.2 }),
  ],
  "TCP, one at a time": configureSequentialRow({ scheme: "tcp" }),
  "TCP, one at a time, one core": configureSequentialRow({ scheme: "tcp" }, { isPinned: true }),
  "TCP, 64 in flight": [
    configureIcsRpc("call", { scheme: "tcp", inFlight: 64 }),
    configureLibtirpc("call", { inFlight: 8, target: 8 }),
  ],
  "TCP, one-way": [
    configureIcsRpc("message", { scheme: "tcp" }),
    configureLibtirpc("message", { label: "libtirpc, batched", target: 1.2 }),
  ],
  "TCP, 1 MiB arguments": [
    configureIcsRpc("put", { scheme: "tcp", inFlight: 4 }),
    configureLibtirpc("put", { inFlight: 4, target: 1 }),
  ],
  "TCP, 1 MiB results": [
    configureIcsRpc("get", { scheme: "tcp", inFlight: 4 }),
    configureLibtirpc("get", { inFlight: 4, target: 1 }),
  ],
  "tls://, one at a time": configureTlsRow("call"),
  "tls://, 64 in flight": configureTlsRow("call", 64),
  "tls://, one-way": configureTlsRow("message"),
  "tls://, 1 MiB arguments": configureTlsRow("put", 4),
  "tls://, 1 MiB results": configureTlsRow("get", 4),
  "UDP, one at a time": [
    configureIcsRpc("call", { scheme: "udp" }),
    configureLibtirpc("call", { scheme: "udp" }),
  ],
  "UDP, 64 in flight": [
    configureIcsRpc("call", { scheme: "udp", inFlight: 64 }),
    configureLibtirpc("call", {
      scheme: "udp",
      inFlight: 8,
      label: "libtirpc, 8 sockets",
      target: 1,
      isHeadline,
    }),
  ],
  "gateway, one at a time": [
    configureIcsRpc("call", { hasGateway: true }),
    configureLibtirpc("call", { label: "libtirpc, direct" }),
  ],
  "gateway, 64 in flight": [
    configureIcsRpc("call", { hasGateway: true, inFlight: 64 }),
    configureLibtirpc("call", { inFlight: 8, label: "libtirpc, direct" }),
  ],
  "recording gateway, one at a time": configureRecordingRow(IDL_FLAGS, 1),
  "recording gateway, 64 in flight": configureRecordingRow(IDL_FLAGS, 64),
  "recording gateway, no IDL, 64 in flight": configureRecordingRow([], 64),
  "tickets, 64 in flight": [
    configureIcsRpc("ticket", { inFlight: 64 }),
    configureIcsRpc("call", { inFlight: 64, label: "await" }),
  ],
  "raw handles, one at a time": [
    configureIcsRpc("raw"),
    configureIcsRpc("call", { label: "await", target: 0.8 }),
  ],
  "raw handles, 64 in flight": [
    configureIcsRpc("raw", { inFlight: 64 }),
    configureIcsRpc("call", { inFlight: 64, label: "await", target: 0.8 }),
  ],
  "group of 3, 64 in flight": [
    configureIcsRpc("group", { serverCount: 3, inFlight: 64 }),
    configureIcsRpc("roundRobin", { serverCount: 3, inFlight: 64, label: "3 direct clients in turn" }),
    configureIcsRpc("call", { inFlight: 64, label: "1 direct client" }),
  ],
  "broadcast to 3": [
    configureIcsRpc("broadcast", { serverCount: 3 }),
    configureIcsRpc("all", { serverCount: 3, label: "Promise.all" }),
  ],
  "TLS, 64 in flight": [
    configureIcsRpc("call", { inFlight: 64, secret }),
    configureGrpc("call", { inFlight: 64, secret }),
  ],
  "krb5i, 64 in flight": configureGssRow("integrity"),
  "krb5p, 64 in flight": configureGssRow("privacy"),
  "blocking, one at a time": [
    configureIcsRpc("blocking"),
    configureIcsRpc("call", { label: "await", target: 0.8 }),
  ],
  "priority in a flood, p99": [
    configureIcsRpc("urgent"),
    configureIcsRpc("queued", { label: "queued call" }),
  ],
};
