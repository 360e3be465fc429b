/** Compiled against the built declarations, and never run. */
import { type EventEmitter, once } from "node:events";
import type * as api from "ics-rpc";
import { createNode } from "ics-rpc";
import * as ics from "ics-rpc/ics";
import "ics-rpc/stubs";
import "ics-rpc/xdr";

type IsEqual<A, B> = (<T>() => T extends A ? 1 : 2) extends <T>() => T extends B ? 1 : 2 ? true : false;
type Assert<T extends true> = T;

/** The optional fields of `Options` that reject an explicit `undefined`. */
type StrictFields<Options> = keyof {
  [Name in keyof Options as Record<never, never> extends Pick<Options, Name>
    ? Record<Name, undefined> extends Pick<Options, Name>
      ? never
      : Name
    : never]: true;
};
type AcceptsUndefined<Options> = IsEqual<StrictFields<Options>, never>;

const node = await createNode();
export const emitter: EventEmitter = node;
export const upArguments = await once(node, "up");
export const otherArguments = await once(process, "exit");
node.on("lost", ({ messages }) => messages.toFixed()).once("view", ({ members }) => members.length);
// @ts-expect-error An `up` event has no `reason`.
node.on("up", ({ reason }) => reason);

const service = { name: "TEST_V1", program: 1, version: 1 };
ics.ics_svc_register(node.ics, service, (handle) => {
  ics.icssvr_encode_int(handle, ics.icssvr_decode_int(handle) + handle.procedure);
  ics.icssvr_reply(handle);
});
const handle = ics.icscli_handle_get(node.ics, "memory://test", service, 1);
ics.icscli_encode_int(handle, 1);
export const error: api.RpcError | undefined = handle.error;
// @ts-expect-error A node is not an engine.
ics.icscli_handle_get(node, "memory://test", service, 1);
// @ts-expect-error A node is not an engine.
ics.ics_stat(node);

export type Assertions = [
  Assert<IsEqual<typeof upArguments, [event: api.NodeEvents["up"]]>>,
  Assert<IsEqual<(typeof otherArguments)["length"], number>>,
  Assert<IsEqual<keyof ics.Ics & string, "listen" | "close">>,
  Assert<IsEqual<StrictFields<{ strict?: number; lenient?: number | undefined }>, "strict">>,
  Assert<AcceptsUndefined<api.NodeOptions>>,
  Assert<AcceptsUndefined<NonNullable<api.NodeOptions["limits"]>>>,
  Assert<AcceptsUndefined<api.EtcdOptions>>,
  Assert<AcceptsUndefined<NonNullable<api.EtcdOptions["tls"]>>>,
  Assert<AcceptsUndefined<api.CallOptions>>,
  Assert<AcceptsUndefined<api.SyncOptions>>,
  Assert<AcceptsUndefined<api.DiscoverOptions>>,
  Assert<AcceptsUndefined<ics.IcsOptions>>,
];
