import { createSocket } from "node:dgram";
import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import { onTestFinished } from "vitest";
import { toSlice } from "../../../src/transport/onc/datagram/datagram.ts";
import { decodeGssCredential, encodeFields, RPCSEC_GSS } from "../../../src/transport/onc/gss/protocol.ts";

/** Returns the message to pass on, or undefined to drop it. */
type Filter = (message: Buffer, call: ObservedCall) => Uint8Array | undefined;

export type ObservedCall = ReturnType<typeof parseCall>;

function parseCall(message: Buffer) {
  const flavor = message.readUInt32BE(24);
  const credential =
    flavor === RPCSEC_GSS ? decodeGssCredential({ ...toSlice(message), start: 32 }) : undefined;
  return {
    xid: message.readInt32BE(0),
    procedure: message.readUInt32BE(20),
    flavor,
    control: credential && ["DATA", "INIT", "CONTINUE_INIT", "DESTROY"][credential.procedure],
    sequenceNumber: credential?.sequenceNumber ?? 0,
    service: credential?.service,
    message,
  };
}

function pipeRecords(source: Socket, target: Socket, filter: (message: Buffer) => Uint8Array | undefined) {
  let [buffered, fragments] = [Buffer.alloc(0), [] as Buffer[]];
  source.setNoDelay().on("error", () => {});
  source.on("close", () => target.end());
  source.on("data", (chunk: Buffer) => {
    buffered = Buffer.concat([buffered, chunk]);
    while (buffered.length >= 4) {
      const mark = buffered.readInt32BE(0);
      const end = 4 + (mark & 0x7fff_ffff);
      if (buffered.length < end) return;
      fragments.push(buffered.subarray(4, end));
      buffered = buffered.subarray(end);
      const message = mark < 0 && filter(Buffer.concat(fragments.splice(0)));
      if (message) target.write(Buffer.concat([encodeFields(0x8000_0000 | message.length), message]));
    }
  });
}

/** Relays messages to a loopback `target`, records the calls, and lets a test change messages or the target. */
export async function startRelay(target: string) {
  const callsByXid = new Map<number, ObservedCall>();
  const relay = {
    address: "",
    target,
    calls: [] as ObservedCall[],
    /** The greatest distance from an unanswered sequence number to the newest, inclusive. */
    maxWindowSpan: 0,
    filterCall: ((message) => message) as Filter,
    filterReply: ((message) => message) as Filter,
    countControls: (control: string) => relay.calls.filter((call) => call.control === control).length,
  };
  const getPort = () => Number(new URL(relay.target).port);
  const handleCall = (message: Buffer) => {
    const call = parseCall(message);
    relay.calls.push(call);
    callsByXid.set(call.xid, call);
    const [oldest] = callsByXid.values();
    relay.maxWindowSpan = Math.max(relay.maxWindowSpan, call.sequenceNumber - oldest.sequenceNumber + 1);
    return relay.filterCall(message, call);
  };
  const handleReply = (message: Buffer) => {
    const call = callsByXid.get(message.readInt32BE(0));
    callsByXid.delete(message.readInt32BE(0));
    return call ? relay.filterReply(message, call) : message;
  };
  if (target.startsWith("udp:")) {
    const [front, back] = [
      createSocket("udp4").bind(0, "127.0.0.1"),
      createSocket("udp4").bind(0, "127.0.0.1"),
    ];
    let clientPort = 0;
    front.on("message", (message, { port }) => {
      clientPort = port;
      const output = handleCall(message);
      if (output) back.send(output, getPort(), "127.0.0.1");
    });
    back.on("message", (message) => {
      const output = handleReply(message);
      if (output) front.send(output, clientPort, "127.0.0.1");
    });
    await once(front, "listening");
    onTestFinished(() => [front, back].forEach((socket) => void socket.close()));
    relay.address = `udp://127.0.0.1:${front.address().port}`;
  } else {
    const server = createServer((front) => {
      const back = connect(getPort(), "127.0.0.1");
      pipeRecords(front, back, handleCall);
      pipeRecords(back, front, handleReply);
    }).listen(0, "127.0.0.1");
    await once(server, "listening");
    onTestFinished(() => void server.close());
    relay.address = `tcp://127.0.0.1:${(server.address() as AddressInfo).port}`;
  }
  return relay;
}

/** Returns a copy of `message` with one bit inverted. A negative `index` counts from the end. */
export function flipBit(message: Uint8Array, index: number): Uint8Array {
  const copy = new Uint8Array(message);
  copy[index < 0 ? copy.length + index : index] ^= 1;
  return copy;
}
