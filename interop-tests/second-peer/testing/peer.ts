/** An independent ICS implementation for tests, written from docs/wire.md without any code from src/. */
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";

const MAGIC = 0x49435321;
const MAX_BYTES = 1 << 20;
const IDENTITY = Buffer.concat([encodeWords(0), randomBytes(8)]);

export function encodeWords(...values: number[]) {
  const bytes = Buffer.alloc(4 * values.length);
  for (const [index, value] of values.entries()) bytes.writeUInt32BE(value >>> 0, 4 * index);
  return bytes;
}

export function sendRecord(socket: Socket, ...parts: Buffer[]) {
  const record = Buffer.concat(parts);
  socket.write(Buffer.concat([encodeWords(0x8000_0000 | record.length), record]));
}

export async function* readRecords(socket: Socket) {
  let buffered = Buffer.alloc(0);
  let fragments: Buffer[] = [];
  for await (const chunk of socket) {
    buffered = Buffer.concat([buffered, chunk]);
    while (buffered.length >= 4) {
      const end = 4 + (buffered.readUInt32BE() & 0x7fff_ffff);
      if (buffered.length < end) break;
      fragments.push(buffered.subarray(4, end));
      if (buffered[0] & 0x80) {
        yield Buffer.concat(fragments);
        fragments = [];
      }
      buffered = buffered.subarray(end);
    }
  }
}

/** Encodes the layout word, the out-of-line buffer lengths and the `body` of a frame. */
export function encodeFrameBody(flags: number, body: Buffer) {
  const lengths = body.length > 300 ? [body.length - 300] : [];
  const layout = (flags << 24) | (lengths.length << 16) | Math.min(body.length, 300);
  return Buffer.concat([encodeWords(layout, ...lengths), body]);
}

export function parseFrame(frame: Buffer, layoutOffset: number) {
  let length = frame.readUInt16BE(layoutOffset + 2);
  for (let index = 1; index <= frame[layoutOffset + 1]; index++)
    length += frame.readUInt32BE(layoutOffset + 4 * index);
  return {
    xid: frame.readUInt32BE(),
    flags: frame[layoutOffset],
    body: frame.subarray(frame.length - length),
  };
}

/** Connects `channel` and performs its handshake. `session` is the token from the control channel's handshake. */
export async function dialChannel(openSocket: () => Socket, channel: number, session?: Buffer, version = 1) {
  const socket = openSocket();
  const incoming = readRecords(socket);
  const readRecord = async () => (await incoming.next()).value as Buffer;
  const sessionField = session ? [encodeWords(1), session] : [encodeWords(0)];
  sendRecord(
    socket,
    encodeWords(MAGIC, version, channel),
    ...sessionField,
    IDENTITY,
    encodeWords(MAX_BYTES, 60_000),
  );
  const handshakeResponse = await readRecord();
  return {
    socket,
    readRecord,
    isAccepted: handshakeResponse.readUInt32BE() === 1,
    token: handshakeResponse.subarray(4, 20),
  };
}

export function createTcpConnector(port: number) {
  return () => connect(port, "127.0.0.1");
}

type CallHandler = (procedure: number, body: Buffer) => [flags: number, body: Buffer] | undefined;

/** Serves one session, with a window of two calls. `onControl` receives every control record except heartbeats. */
export async function startAcceptor(handleCall: CallHandler, onControl: (record: Buffer) => void) {
  const token = randomBytes(16);
  const channels = new Map<number, Socket>();
  const serveSocket = async (socket: Socket) => {
    let channel: number | undefined;
    for await (const record of readRecords(socket)) {
      if (channel === undefined) {
        if (!record.subarray(0, 8).equals(encodeWords(MAGIC, 1)))
          throw new Error("invalid handshake: expected the ICS magic number and version 1");
        channel = record.readUInt32BE(8);
        channels.set(channel, socket);
        sendRecord(socket, encodeWords(1), token, IDENTITY, encodeWords(MAX_BYTES, 2, MAX_BYTES, -1));
      } else if (channel === 0) {
        if (record.equals(encodeWords(1))) sendRecord(socket, encodeWords(2));
        else onControl(record);
      } else {
        const { xid, flags, body } = parseFrame(record, 20);
        const onewayFlag = flags & 1;
        sendRecord(socket, encodeWords(1, body.length, onewayFlag, onewayFlag, 0));
        const reply = handleCall(record.readUInt32BE(12), body);
        if (reply && !onewayFlag)
          sendRecord(
            channels.get(channel <= 4 ? 6 : 5) as Socket,
            encodeWords(xid),
            encodeFrameBody(...reply),
          );
      }
    }
  };
  const server = createServer((socket) =>
    serveSocket(socket).catch((error) => {
      if (error.code !== "ECONNRESET") throw error;
    }),
  );
  await once(server.listen(0, "127.0.0.1"), "listening");
  return { server, address: `ics://127.0.0.1:${(server.address() as AddressInfo).port}` };
}
