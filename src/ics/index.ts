/** `ics-rpc/ics`: the routines of high-level ICS, under their original names, and the transport interface. */

export type { CallOptions } from "./client/call-options.ts";
export type { ClientHandle } from "./client/handle.ts";
export {
  icscli_get_status,
  icscli_handle_get,
  icscli_handle_release,
  icscli_send,
  icscli_signal,
  icscli_wait,
  icscli_wait_callback,
  icscli_waitforthrottle,
  icscli_wouldthrottle,
} from "./client/icscli.ts";
export { ics_getpriority, ics_setpriority } from "./common/call-context.ts";
export {
  ICS_MAX_CHANNELS,
  ICS_MAX_INLINE_DATA_SIZE,
  ICS_MAX_OOL_BUFFERS,
  ICS_MAX_PRIORITY,
  ICS_NUM_CHANNELS,
  ics_default_chan,
  ics_membership_chan,
  ics_reply_chan,
  ics_reply_prio_chan,
} from "./common/channels.ts";
export type { Failure } from "./common/errors.ts";
export type { ServiceInfo } from "./common/operations.ts";
export * from "./common/transport.ts";
export type { Ics, IcsOptions } from "./engine.ts";
export * from "./general.ts";
export type { ServerHandle } from "./server/handle.ts";
export * from "./server/icssvr.ts";
export { ics_stat } from "./stats.ts";
export * from "./stubs.ts";
