import type { Link, OutgoingCall, Slice } from "../../ics/common/transport.ts";

export type RawCall = Pick<OutgoingCall, "xid" | "operation" | "oneway" | "nosignal" | "remainingMs">;

/** Returns a whole call message with the xid `wireXid`, or undefined to skip this transmission. */
export type MessageEncoder = (wireXid: number) => Uint8Array | undefined;

/** An ONC RPC link on which a security layer can encode the calls and parse the replies. */
export interface RawLink extends Link {
  /** The size of the largest call message, with its header. */
  readonly maxCallBytes: number;
  /** True if replies may be lost or spoofed, so that an invalid one is ignored and its call is resent. */
  readonly isDatagram: boolean;
  /** Replaces the parser of replies. An exception ends a stream, and discards a datagram. */
  parseReply: ((message: Slice) => void) | undefined;
  /** Sends `call` on the connected link, even if it is throttled. `encodeMessage` runs for each transmission. */
  sendRawCall(call: RawCall, encodeMessage: MessageEncoder): void;
  cancel(call: RawCall): void;
}
