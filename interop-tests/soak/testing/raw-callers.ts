/** `MEMORY_V1` clients on raw sockets, which read only in `readResult` and ignore flow control. */
import { once } from "node:events";
import { connect, type Socket } from "node:net";
import { onTestFinished } from "vitest";
import { dialChannel, encodeWords, parseFrame, readRecords } from "../../second-peer/testing/peer.ts";
import { MEMORY_V1 } from "./memory.gen.ts";

export interface RawCaller {
  /** Writes a call without the last `omittedBytes` (default 0) of its record. `body` is not copied. */
  sendCall(procedure: keyof typeof MEMORY_V1.procedures, body: Buffer, omittedBytes?: number): void;
  /** Returns the `int` result of the next reply, or the kind of failure. */
  readResult(): Promise<number | "rejected" | "disconnected">;
}

const INLINE_BYTES = 300;
const { program, version } = MEMORY_V1;

export async function connectRawCaller(address: string): Promise<RawCaller> {
  const isIcs = address.startsWith("ics:");
  const openSocket = (): Socket => {
    const socket = connect(Number(new URL(address).port), "127.0.0.1").on("error", () => {});
    onTestFinished(() => void socket.resetAndDestroy());
    return socket;
  };
  let socket: Socket;
  let readRecord: () => Promise<Buffer | undefined>;
  if (isIcs) {
    const { token } = await dialChannel(openSocket, 0);
    ({ socket } = await dialChannel(openSocket, 7, token));
    ({ readRecord } = await dialChannel(openSocket, 5, token));
  } else {
    socket = openSocket();
    await once(socket, "connect");
    const replies = readRecords(socket);
    readRecord = async () => (await replies.next()).value as Buffer | undefined;
  }

  let xid = 0;
  return {
    sendCall(procedure, body, omittedBytes = 0) {
      const { number } = MEMORY_V1.procedures[procedure];
      const layout =
        body.length > INLINE_BYTES ? [(1 << 16) | INLINE_BYTES, body.length - INLINE_BYTES] : [body.length];
      const header = isIcs
        ? [++xid, program, version, number, 0, ...layout]
        : [++xid, 0, 2, program, version, number, 0, 0, 0, 0];
      socket.write(encodeWords(0x8000_0000 + 4 * header.length + body.length, ...header));
      socket.write(body.subarray(0, body.length - omittedBytes));
    },
    async readResult() {
      const reply = await readRecord().catch(() => undefined);
      if (!reply) return "disconnected";
      const isSuccess = isIcs ? parseFrame(reply, 4).flags === 0 : reply.readUInt32BE(20) === 0;
      return isSuccess ? reply.readInt32BE(reply.length - 4) : "rejected";
    },
  };
}
