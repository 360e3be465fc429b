/** Builds RPC messages, and an `RpcDecoder` that collects its calls. */
import { xdr_hello } from "../../../../transport/channels/wire.gen.ts";
import type { RecordedCall } from "../../recording/recorded-call.ts";
import { SkipCounters } from "../packets/index.ts";
import { RpcDecoder } from "../rpc-decoder.ts";

export const CLIENT = "10.0.0.2:801";
export const SERVER = "10.0.0.1:4000";

export function encodeWords(...words: number[]): Buffer {
  const bytes = Buffer.alloc(4 * words.length);
  for (const [index, word] of words.entries()) bytes.writeUInt32BE(word >>> 0, 4 * index);
  return bytes;
}

/** `credential` is the flavor, and then the body's words. */
export function encodeCall(xid: number, args: number[] = [], [flavor, ...body] = [0]): Buffer {
  return encodeWords(xid, 0, 2, 0x2000_0001, 1, 1, flavor, 4 * body.length, ...body, 0, 0, ...args);
}

export function encodeReply(xid: number, result: number[] = []): Buffer {
  return encodeWords(xid, 1, 0, 0, 0, 0, ...result);
}

export function encodeRecord(message: Buffer, fragmentBytes = Infinity): Buffer {
  const parts: Buffer[] = [];
  for (let offset = 0; offset < message.length; offset += fragmentBytes) {
    const fragment = message.subarray(offset, offset + fragmentBytes);
    const isLast = offset + fragment.length === message.length;
    parts.push(encodeWords((isLast ? 0x8000_0000 : 0) + fragment.length), fragment);
  }
  return Buffer.concat(parts);
}

export function createTestDecoder(keepsBodies = true) {
  const counters = new SkipCounters();
  const calls: RecordedCall[] = [];
  const completedCalls: RecordedCall[] = [];
  const streams: { onEnd(): void }[] = [];
  const decoder = new RpcDecoder(
    {
      keepsBodies,
      addCall(call) {
        calls.push(call);
        return () => completedCalls.push(call);
      },
    },
    counters,
  );

  function openStream(source: string, destination: string, connection: object, isFromStart: boolean) {
    const stream = decoder.openStream({ source, destination, connection }, isFromStart);
    streams.push(stream);
    return {
      /** Overwrites the bytes afterwards, as the packet reader does. */
      sendBytes(bytes: Uint8Array, timeUs = 0): void {
        const copy = Buffer.from(bytes);
        if (copy.length > 0) stream.onData(copy, timeUs);
        copy.fill(0xee);
      },
      skipBytes: (byteCount: number) => stream.onGap(byteCount),
    };
  }

  return {
    completedCalls,
    openConnection(isFromStart = true, client = CLIENT) {
      const connection = {};
      return {
        client: openStream(client, SERVER, connection, isFromStart),
        server: openStream(SERVER, client, connection, isFromStart),
      };
    },
    sendDatagram(
      source: string,
      destination: string,
      bytes: Uint8Array,
      timeUs = 0,
      snapLength = Infinity,
    ): void {
      decoder.onDatagram(
        { source, destination, connection: {} },
        bytes.subarray(0, snapLength),
        timeUs,
        bytes.length,
      );
    },
    /** `outcomes` has the xid, the arguments' hex, and the result's hex or the status, of each call. */
    finishCapture() {
      for (const stream of streams) stream.onEnd();
      decoder.matcher.advanceTime(Infinity);
      const outcomes = calls.map(({ xid, args, status, result }) => [
        xid,
        args.toHex(),
        result?.toHex() ?? status,
      ]);
      return { calls, outcomes, skipped: Object.fromEntries(counters.entries()) };
    },
  };
}

export function openIcsChannel(
  decoder: ReturnType<typeof createTestDecoder>,
  channel: number,
  sessionByte: number,
) {
  const connection = decoder.openConnection();
  const hello = {
    protocol: { magic: 0x4943_5321, vers: 1 },
    channel,
    session: new Uint8Array(16).fill(sessionByte),
    sender: { id: null, incarnation: new Uint8Array(8) },
    max_message_bytes: 1000,
    heartbeat_ms: 1000,
  };
  connection.client.sendBytes(encodeRecord(Buffer.from(xdr_hello.encode(hello))));
  connection.server.sendBytes(encodeRecord(encodeWords(1)));
  return connection;
}
