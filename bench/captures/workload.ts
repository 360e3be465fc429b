import { closeSync, openSync, writeFileSync } from "node:fs";
import {
  CaptureBuilder,
  packFields,
  type TcpSender,
  toUint32,
} from "../../src/cli/icsctl/capture/packets/testing/capture-builder.ts";

const CLIENT_COUNT = 8;
/** In each round, every client makes `SMALL_CALL_COUNT` GETATTR calls, one READ and one WRITE. */
const SMALL_CALL_COUNT = 20;
const TRANSFER_BYTES = 65_536;
const NFS_PROGRAM = 100_003;
const [GETATTR, READ, WRITE] = [1, 6, 7];
const FILE_HEADER_BYTES = 24;
/** Offsets in a pcap record of TCP over IPv4 over Ethernet. */
const [SEQUENCE_OFFSET, ACKNOWLEDGMENT_OFFSET, XID_OFFSET] = [54, 58, 74];

const encodeWords = (...words: number[]): Buffer => packFields(words.map(toUint32));
const FILE_HANDLE = Buffer.concat([encodeWords(32), Buffer.alloc(32, 7)]);
const ATTRIBUTES = Buffer.concat([encodeWords(1, 0o644, 1), Buffer.alloc(72)]);
const DATA = Buffer.concat([encodeWords(TRANSFER_BYTES), Buffer.alloc(TRANSFER_BYTES, "data")]);
const AUTH_SYS = encodeWords(1, 24, 0, 4, 0x686f_7374, 1000, 1000, 0);

/** The procedure, arguments and result of each NFSv3 call of one client in one round (RFC 1813). */
const CALLS: [number, Buffer[], Buffer[]][] = [
  ...Array(SMALL_CALL_COUNT).fill([GETATTR, [FILE_HANDLE], [ATTRIBUTES]]),
  [READ, [FILE_HANDLE, encodeWords(0, 0, TRANSFER_BYTES)], [encodeWords(0, TRANSFER_BYTES, 0), DATA]],
  [
    WRITE,
    [FILE_HANDLE, encodeWords(0, 0, TRANSFER_BYTES, 2), DATA],
    [encodeWords(0, 0, TRANSFER_BYTES, 2, 0, 1)],
  ],
];

/** Writes at least `byteCount` bytes of NFSv3 traffic in 1448-byte segments. */
export function writeNfsCapture(
  path: string,
  byteCount: number,
): { smallCallCount: number; callCount: number } {
  const builder = new CaptureBuilder();
  const connections = Array.from({ length: CLIENT_COUNT }, (_, index) =>
    builder.openConnection(`10.0.0.${index + 2}:800`, "10.0.0.1:2049"),
  );
  const handshakes = builder.toPcap();
  builder.frames = [];
  const firstFrames = new Set<number>();
  /** Returns the record's length. */
  const sendRecord = (sender: TcpSender, parts: Buffer[]): number => {
    const body = Buffer.concat(parts);
    firstFrames.add(builder.frames.length);
    sender.sendData(Buffer.concat([encodeWords(0x8000_0000 + body.length), body]));
    return 4 + body.length;
  };
  let [callBytes, replyBytes] = [0, 0];
  for (const [index, [procedure, args, result]] of CALLS.entries()) {
    for (const [clientIndex, { client, server }] of connections.entries()) {
      const xid = 1 + index * CLIENT_COUNT + clientIndex;
      const header = [encodeWords(xid, 0, 2, NFS_PROGRAM, 3, procedure), AUTH_SYS, encodeWords(0, 0)];
      callBytes += sendRecord(client, [...header, ...args]);
      replyBytes += sendRecord(server, [encodeWords(xid, 1, 0, 0, 0, 0, 0), ...result]);
    }
  }

  // Building every packet would take longer than the measurement, so one round is patched and written repeatedly.
  const round = builder.toPcap().subarray(FILE_HEADER_BYTES);
  const roundCount = Math.ceil(byteCount / round.length);
  const addToWord = (offset: number, increment: number): number =>
    round.writeUInt32BE((round.readUInt32BE(offset) + increment) >>> 0, offset);
  const descriptor = openSync(path, "w");
  writeFileSync(descriptor, handshakes);
  for (let roundIndex = 0; roundIndex < roundCount; roundIndex++) {
    writeFileSync(descriptor, round);
    let offset = 0;
    for (const [index, { bytes }] of builder.frames.entries()) {
      const isReply = round.readUInt16BE(offset + SEQUENCE_OFFSET - 4) === 2049;
      round.writeUInt32LE(round.readUInt32LE(offset) + 1, offset);
      addToWord(offset + SEQUENCE_OFFSET, (isReply ? replyBytes : callBytes) / CLIENT_COUNT);
      addToWord(offset + ACKNOWLEDGMENT_OFFSET, (isReply ? callBytes : replyBytes) / CLIENT_COUNT);
      if (firstFrames.has(index)) addToWord(offset + XID_OFFSET, CALLS.length * CLIENT_COUNT);
      offset += 16 + bytes.length;
    }
  }
  closeSync(descriptor);
  return {
    smallCallCount: roundCount * CLIENT_COUNT * SMALL_CALL_COUNT,
    callCount: roundCount * CLIENT_COUNT * CALLS.length,
  };
}
