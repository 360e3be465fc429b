// The lower-bound baseline: a TCP echo of a call-sized message, with no protocol.
import { ok } from "node:assert/strict";
import { once } from "node:events";
import * as net from "node:net";
import type { Job } from "./rows.ts";
import { createTrial, type Trial } from "./trial.ts";

const MESSAGE = Buffer.alloc(120, "echo");

export async function startServer(): Promise<string> {
  const server = net.createServer({ noDelay: true }, (socket) =>
    socket.on("data", (data) => socket.write(data)),
  );
  await once(server.listen(0, "127.0.0.1"), "listening");
  return String((server.address() as net.AddressInfo).port);
}

export async function connectClient(job: Job, [port]: string[]): Promise<Trial> {
  const buffer = Buffer.alloc(MESSAGE.length);
  let onReply: (length: number) => void;
  const onRead = (length: number): boolean => {
    onReply(length);
    return true;
  };
  const options = {
    host: "127.0.0.1",
    port: Number(port),
    noDelay: true,
    onread: { buffer, callback: onRead },
  };
  let socket: net.Socket | undefined;
  const sendEcho = (): Promise<number> =>
    new Promise((resolve) => {
      onReply = resolve;
      // The first call connects, as it does in ics-rpc.
      socket ??= net.connect(options);
      socket.write(MESSAGE);
    });
  return createTrial(job, sendEcho, (length) => ok(MESSAGE.equals(buffer.subarray(0, length))));
}
