/** Classifies a capture's datagrams and TCP connections, and passes their RPC messages to a `CallMatcher`. */
import { getReplyChannel, isCallChannel, isReplyChannel } from "../../../ics/common/channels.ts";
import { type CallConsumer, CallMatcher } from "./call-matcher.ts";
import { UNPROTECTED } from "./gss-bodies.ts";
import {
  addOncMessage,
  createOncKey,
  isIcsRecordStart,
  parseHello,
  parseIcsCall,
  parseIcsReply,
} from "./messages.ts";
import { findBodyStart, isOncRecordStart } from "./onc-headers.ts";
import type { Flow, SkipCounters, StreamSink } from "./packets/index.ts";
import {
  type BodyBudget,
  type CapturedMessage,
  createMessage,
  HEAD_BYTES,
  MISSING_BYTES,
  type RecordHandler,
  RecordSplitter,
} from "./record-splitter.ts";

const UNDECODED_CONNECTIONS = {
  other: "TCP connections that are not RPC",
  tls: "TLS connections",
  icsMidStream: "ICS connections whose handshake is not in the capture",
};

interface IcsChannel {
  readonly dialler: string;
  readonly channel: number;
  /** The session token, in hex. */
  readonly session: string;
}

interface Connection {
  /** Only `onc` and `ics` are certain before the connection ends. */
  protocol: "onc" | "ics" | keyof typeof UNDECODED_CONNECTIONS;
  ics: IcsChannel | undefined;
  openStreamCount: number;
  skippedBytes: number;
  /** One direction can end before the other has any data. */
  isCounted: boolean;
}

/** Whether `word` starts a TLS record: a content type of 20 to 23, and a version of 3.0 to 3.4. */
function isTlsHeader(word: number): boolean {
  const contentType = word >>> 24;
  const version = (word >>> 8) & 0xffff;
  return contentType >= 20 && contentType <= 23 && version >= 0x300 && version <= 0x304;
}

/** Decodes one direction of a TCP connection. */
class StreamDecoder implements RecordHandler {
  private readonly decoder: RpcDecoder;
  private readonly flow: Flow;
  private readonly connection: Connection;
  /** True while the next record is the first of the connection in this direction. */
  private isAtStart: boolean;
  private readonly hasCall = (xid: number): boolean =>
    this.decoder.matcher.hasCall(createOncKey("tcp", xid, this.flow.destination, this.flow.source));

  constructor(decoder: RpcDecoder, flow: Flow, connection: Connection, isFromStart: boolean) {
    this.decoder = decoder;
    this.flow = flow;
    this.connection = connection;
    this.isAtStart = isFromStart;
  }

  isRecordStart(view: DataView, offset: number, isSegmentStart: boolean): boolean | undefined {
    const { connection } = this;
    this.isAtStart = false;
    if (connection.ics) {
      const frameKind = this.getIcsFrameKind(connection.ics);
      return frameKind !== undefined && isIcsRecordStart(view, offset, frameKind === "call");
    }
    const isFound = isOncRecordStart(view, offset, isSegmentStart, this.hasCall);
    if (isFound === false && isSegmentStart && connection.protocol === "other") {
      if (isTlsHeader(view.getUint32(offset))) connection.protocol = "tls";
      else if (isIcsRecordStart(view, offset, true) || isIcsRecordStart(view, offset, false))
        connection.protocol = "icsMidStream";
    }
    return isFound;
  }

  isValidHead(view: DataView): boolean {
    return this.connection.ics !== undefined || findBodyStart(view, 0, HEAD_BYTES) >= 0;
  }

  onRecord(record: CapturedMessage): boolean {
    const { connection } = this;
    if (connection.ics) {
      if (!this.addIcsFrame(connection.ics, record)) return false;
    } else if (addOncMessage(this.decoder.matcher, "tcp", this.flow, record)) {
      connection.protocol = "onc";
    } else if (!this.isAtStart || !this.openIcsChannel(record)) {
      return false;
    }
    this.isAtStart = false;
    return true;
  }

  onInvalidRecord(mark: number): boolean {
    const { connection } = this;
    // RPC over TLS (RFC 9289) starts its handshake after one plaintext call.
    if (isTlsHeader(mark)) {
      connection.protocol = "tls";
      return false;
    }
    // A stream that starts with the mark of a record under 16 MiB may be RPC whose first call is malformed.
    if (connection.protocol !== "onc" && connection.protocol !== "ics")
      return !this.isAtStart || mark >>> 24 === 0x80;
    this.decoder.counters.add("malformed records on RPC connections");
    return true;
  }

  onSkippedBytes(byteCount: number): void {
    this.connection.skippedBytes += byteCount;
  }

  onEnd(): void {
    const { connection } = this;
    const { protocol, ics, skippedBytes } = connection;
    const { counters, replyChannels } = this.decoder;
    if (--connection.openStreamCount > 0) return;
    if (ics) replyChannels.delete(`${ics.channel} ${ics.session}`);
    if (protocol !== "onc" && protocol !== "ics") {
      if (!connection.isCounted) counters.add(UNDECODED_CONNECTIONS[protocol]);
      connection.isCounted = true;
    } else if (skippedBytes > 0) {
      counters.add("bytes of RPC connections before a record boundary", skippedBytes);
    }
    connection.skippedBytes = 0;
  }

  private openIcsChannel(record: CapturedMessage): boolean {
    const hello = parseHello(record);
    if (!hello) return false;
    const { channel } = hello;
    const session = hello.session?.toHex() ?? "";
    this.connection.protocol = "ics";
    this.connection.ics = { dialler: this.flow.source, channel, session };
    if (isReplyChannel(channel)) this.decoder.replyChannels.add(`${channel} ${session}`);
    return true;
  }

  /** Returns undefined for a stream of control or flow messages. */
  private getIcsFrameKind({ dialler, channel }: IcsChannel): "call" | "reply" | undefined {
    if (this.flow.source === dialler) return isCallChannel(channel) ? "call" : undefined;
    return isReplyChannel(channel) ? "reply" : undefined;
  }

  private addIcsFrame(ics: IcsChannel, record: CapturedMessage): boolean {
    const { matcher, counters, replyChannels } = this.decoder;
    const frameKind = this.getIcsFrameKind(ics);
    // The acceptor's first record is the handshake response.
    if (this.isAtStart || !frameKind) return true;
    if (frameKind === "reply") {
      const reply = parseIcsReply(record);
      if (reply) matcher.addReply(`${record.view.getUint32(record.start)} ${ics.session}`, undefined, reply);
      return reply !== undefined;
    }
    const frame = parseIcsCall(this.flow, record);
    if (!frame) return false;
    const key = `${frame.call.xid} ${ics.session}`;
    if (frame.isOneway || replyChannels.has(`${getReplyChannel(ics.channel)} ${ics.session}`))
      matcher.addCall({ ...frame, protection: UNPROTECTED, key, clientKey: undefined });
    else counters.add("ICS calls whose reply channel's handshake is not in the capture");
    return true;
  }
}

/** The RPC side of a `CaptureSink`. */
export class RpcDecoder {
  readonly matcher: CallMatcher;
  readonly counters: SkipCounters;
  /** The open ICS reply channels whose handshake was captured, as `CHANNEL TOKEN`. */
  readonly replyChannels = new Set<string>();
  private readonly budget: BodyBudget;
  private readonly connections = new WeakMap<object, Connection>();

  constructor(consumer: CallConsumer, counters: SkipCounters) {
    this.matcher = new CallMatcher(consumer, counters);
    this.counters = counters;
    this.budget = { keepsBodies: consumer.keepsBodies, bufferedBytes: 0 };
  }

  onDatagram(flow: Flow, bytes: Uint8Array, timeUs: number, totalBytes: number): void {
    const damage = bytes.length < totalBytes ? MISSING_BYTES : undefined;
    const message = createMessage(bytes, timeUs, undefined, 0, bytes.length, totalBytes, damage);
    if (!addOncMessage(this.matcher, "udp", flow, message))
      this.counters.add(`UDP datagrams that are not RPC${damage ? ", or lack part of its header" : ""}`);
  }

  openStream(flow: Flow, isFromStart: boolean): StreamSink {
    const connection = this.connections.getOrInsertComputed(flow.connection, () => ({
      protocol: "other",
      ics: undefined,
      openStreamCount: 0,
      skippedBytes: 0,
      isCounted: false,
    }));
    connection.openStreamCount++;
    return new RecordSplitter(
      new StreamDecoder(this, flow, connection, isFromStart),
      this.budget,
      isFromStart,
    );
  }
}
