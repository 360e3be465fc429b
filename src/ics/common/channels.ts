/** The maximum size of a message's inline buffer, in bytes. */
export const ICS_MAX_INLINE_DATA_SIZE = 300;
/** The maximum number of out-of-line buffers in a message. */
export const ICS_MAX_OOL_BUFFERS = 7;
/** The maximum number of channels. Channel numbers start at 0. */
export const ICS_MAX_CHANNELS = 64;
/** The number of built-in channels. Each `channel` line of a service file adds one. */
export const ICS_NUM_CHANNELS = 8;
/** The highest priority. A call of priority 1 or above uses the channel of the same number. */
export const ICS_MAX_PRIORITY = 4;

/** Carries handshakes, heartbeats and signals, and never a call. */
export const ics_membership_chan = 0;
/** Carries the replies to calls of priority 0. */
export const ics_reply_chan = 5;
/** Carries the replies to calls of priority 1 and above. */
export const ics_reply_prio_chan = 6;
/** The channel of a service that declares none. */
export const ics_default_chan = 7;

export function isReplyChannel(channel: number): boolean {
  return channel === ics_reply_chan || channel === ics_reply_prio_chan;
}

export function isCallChannel(channel: number): boolean {
  return channel !== ics_membership_chan && !isReplyChannel(channel);
}

/** The priority of the calls that `channel` carries. */
export function getChannelPriority(channel: number): number {
  return channel <= ICS_MAX_PRIORITY ? channel : 0;
}

/** The channel that carries the replies to the calls of `channel`. */
export function getReplyChannel(channel: number): number {
  return channel <= ICS_MAX_PRIORITY ? ics_reply_prio_chan : ics_reply_chan;
}

/** Returns `priority`, or throws a `RangeError` if it is out of range. */
export function checkPriority(priority: number): number {
  if (Number.isInteger(priority) && priority >= 0 && priority <= ICS_MAX_PRIORITY) return priority;
  throw new RangeError(`priority must be an integer from 0 to ${ICS_MAX_PRIORITY}, not ${priority}`);
}

/** Returns `channel`, or throws a `RangeError` if it is not a service channel. */
export function checkServiceChannel(channel: number): number {
  if (Number.isInteger(channel) && channel >= ics_default_chan && channel < ICS_MAX_CHANNELS) return channel;
  throw new RangeError(
    `a service channel must be an integer from ${ics_default_chan} to ${ICS_MAX_CHANNELS - 1}, not ${channel}`,
  );
}
