// `tsc --init` writes `types: []`, so the declarations must load the types of Node themselves.
/// <reference types="node" preserve="true" />
export { XdrError } from "../xdr/index.ts";
export {
  connectSync,
  type SyncCallOptions,
  type SyncClient,
  type SyncOptions,
  type SyncStub,
  type SyncTicket,
} from "./blocking/connect-sync.ts";
export type { EtcdOptions } from "./cluster/etcd/membership.ts";
export { createNode, type NodeOptions } from "./create-node.ts";
export type { ForwardOptions } from "./gateway/gateway.ts";
export type { Broadcast, BroadcastResult, BroadcastStub } from "./ics/client/broadcast.ts";
export type { CallOptions, GssAuth } from "./ics/client/call-options.ts";
export type { Client, ClientOptions, Stub, Ticket } from "./ics/client/create-client.ts";
export type { Context } from "./ics/common/context.ts";
export { RpcError, type RpcErrorCode } from "./ics/common/errors.ts";
export type { Member, NodeEvents, View } from "./ics/common/events.ts";
export type { Call, Interceptor } from "./ics/common/interceptors.ts";
export type { Limits } from "./ics/common/limits.ts";
export type { Metadata } from "./ics/common/metadata.ts";
export type { Service } from "./ics/common/service.ts";
export type { AuthSys, CallerConnection, Peer } from "./ics/common/transport.ts";
export type { Handlers } from "./ics/server/handlers.ts";
export type { Stats } from "./ics/stats.ts";
export { formatPrometheus } from "./inspection/prometheus.ts";
export type { ClientTarget, Node, Target } from "./node.ts";
export { type DiscoverOptions, discover } from "./rpcbind/discover.ts";
export { listPrograms, type RegisteredProgram } from "./rpcbind/listing.ts";
export { servePortmapper } from "./rpcbind/portmapper.ts";
export type { Credentials, TlsCredentials } from "./transport/security.ts";
export type { AcceptOptions } from "./user-streams.ts";
