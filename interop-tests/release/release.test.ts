// testing/record.ts generated frozen.gen.ts and session.tsv from the released commit 157f03f. A failure here means
// that the current code is incompatible with that release: fix the code, and do not regenerate them.
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import { NodeTracerProvider } from "@opentelemetry/sdk-trace-node";
import { expect, onTestFinished, test } from "vitest";
import { instrumentNode } from "../../src/opentelemetry/index.ts";
import { createMemoryAddress, ICS_LOOPBACK, startNode } from "../../src/testing/nodes.ts";
import { SAMPLE, SAMPLE_RECORDING } from "../every-type/sample.ts";
import { encodeWords, parseFrame, readRecords, sendRecord } from "../second-peer/testing/peer.ts";
import { ICS_NODE, xdr_everything, xdr_Stats } from "./frozen.gen.ts";
import { type RecordedFrame, readRecording } from "./testing/recording.ts";
import { callScenario, LOG_LINES, serveScenario } from "./testing/scenario.ts";

const CONTROL_CHANNEL = 0;
const REPLY_CHANNELS = [5, 6];
const PING = encodeWords(1);
const FRAMES = readRecording();

new NodeTracerProvider().register();

function createChannel(socket: Socket) {
  onTestFinished(() => void socket.destroy());
  const incoming = readRecords(socket.on("error", () => {}));
  return {
    sendRecord: (...parts: Buffer[]) => sendRecord(socket, ...parts),
    readRecord: async () => (await incoming.next()).value as Buffer,
  };
}

type Channel = ReturnType<typeof createChannel>;

/** The first record in each direction of a channel is its handshake. */
function isHandshake(frame: RecordedFrame): boolean {
  return FRAMES.find(({ sender, channel }) => sender === frame.sender && channel === frame.channel) === frame;
}

/** Zeroes the ranges of a record whose content is random or depends on the clock. */
function maskRanges(bytes: Buffer, ...ranges: [start: number, end: number][]): string {
  return ranges.reduce((copy, range) => copy.fill(0, ...range), Buffer.from(bytes)).toString("hex");
}

/** Sums the four counters of `flow` records, because their batching depends on timing. */
function sumFlows(flows: Buffer[]): number[] {
  return [0, 4, 8, 12].map((offset) => flows.reduce((sum, flow) => sum + flow.readUInt32BE(offset), 0));
}

test("the released module's codec reads and writes the bytes of rpcgen", () => {
  const bytes = Buffer.from(readFileSync(SAMPLE_RECORDING, "utf8").replaceAll(/\s/g, ""), "hex");
  expect(xdr_everything.decode(bytes)).toEqual(SAMPLE);
  expect(Buffer.from(xdr_everything.encode(SAMPLE))).toEqual(bytes);
});

test.each([ICS_LOOPBACK, "tcp://127.0.0.1:0", "udp://127.0.0.1:0", "memory://"])(
  "the released module's stubs call and serve over %s",
  async (address) => {
    const server = await startNode({ listen: [address === "memory://" ? createMemoryAddress() : address] });
    const logLines = serveScenario(server);
    await callScenario(await startNode(), server.addresses[0], SAMPLE);
    expect(logLines).toEqual(LOG_LINES);
  },
);

test("the current node responds to a released client as the released node did", async () => {
  const server = await startNode({ listen: [ICS_LOOPBACK] });
  const logLines = serveScenario(server);
  const port = Number(new URL(server.addresses[0]).port);
  const channels = new Map<number, Channel>();
  const recordedFlows: Buffer[] = [];
  let sessionToken: Buffer | undefined;
  let isStatPending = false;

  for (const frame of FRAMES) {
    const { sender, channel, bytes } = frame;
    const { sendRecord, readRecord } = channels.getOrInsertComputed(channel, () =>
      createChannel(connect(port, "127.0.0.1")),
    );
    if (sender === "dialler") {
      const isJoin = isHandshake(frame) && channel !== CONTROL_CHANNEL;
      sendRecord(...(isJoin ? [bytes.subarray(0, 16), sessionToken, bytes.subarray(32)] : [bytes]));
      isStatPending ||=
        !isHandshake(frame) && channel !== CONTROL_CHANNEL && bytes.readUInt32BE(4) === ICS_NODE.program;
    } else if (isHandshake(frame)) {
      const welcome = await readRecord();
      sessionToken ??= welcome.subarray(4, 20);
      expect(maskRanges(welcome, [4, 20], [24, 32])).toBe(maskRanges(bytes, [4, 20], [24, 32]));
    } else if (REPLY_CHANNELS.includes(channel)) {
      const [actual, expected] = [parseFrame(await readRecord(), 4), parseFrame(bytes, 4)];
      if (isStatPending) {
        expect(xdr_Stats.decode(actual.body).operations).toEqual(xdr_Stats.decode(expected.body).operations);
      } else expect(actual).toEqual(expected);
    } else if (channel === CONTROL_CHANNEL) expect(await readRecord()).toEqual(bytes);
    else if (channel === 7) recordedFlows.push(bytes);
  }

  const messageCount = LOG_LINES.length + 1;
  const flows: Buffer[] = [];
  while (sumFlows(flows)[3] < messageCount) flows.push(await channels.get(7).readRecord());
  expect(flows.map(({ length }) => length)).toEqual(flows.map(() => recordedFlows[0].length));
  expect(sumFlows(flows).slice(2)).toEqual(sumFlows(recordedFlows).slice(2));
  expect(isStatPending).toBe(true);
  expect(logLines).toEqual(LOG_LINES);
});

test.each([false, true])(
  "the current node exchanges the same records with a released server (tracing: %s)",
  async (isTraced) => {
    const channels = new Map<number, PromiseWithResolvers<Channel & { hello: Buffer }>>();
    const getChannel = (number: number) =>
      channels.getOrInsertComputed(number, () => Promise.withResolvers());
    const acceptor = createServer(async (socket) => {
      const channel = createChannel(socket);
      const hello = await channel.readRecord();
      getChannel(hello.readUInt32BE(8)).resolve({ ...channel, hello });
    });
    onTestFinished(() => void acceptor.close());
    await once(acceptor.listen(0, "127.0.0.1"), "listening");

    async function replayAcceptor() {
      /** Maps each recorded xid to the current node's xid. */
      const xids = new Map<number, number>();
      for (const frame of FRAMES) {
        const { sender, channel, bytes } = frame;
        const { sendRecord, readRecord, hello } = await getChannel(channel).promise;
        if (sender === "acceptor") {
          const isReply = !isHandshake(frame) && REPLY_CHANNELS.includes(channel);
          sendRecord(
            ...(isReply ? [encodeWords(xids.get(bytes.readUInt32BE())), bytes.subarray(4)] : [bytes]),
          );
        } else if (isHandshake(frame)) {
          const incarnation: [number, number] = [bytes.length - 16, bytes.length - 8];
          expect(maskRanges(hello, incarnation)).toBe(maskRanges(bytes, incarnation));
        } else if (channel === CONTROL_CHANNEL) {
          if (bytes.equals(PING)) continue;
          let control = await readRecord();
          while (control.equals(PING)) control = await readRecord();
          expect(maskRanges(control, [8, 12])).toBe(maskRanges(bytes, [8, 12]));
        } else {
          const call = await readRecord();
          xids.set(bytes.readUInt32BE(), call.readUInt32BE());
          expect(maskRanges(call, [0, 4], [16, 20])).toBe(maskRanges(bytes, [0, 4], [16, 20]));
        }
      }
    }

    const address = `ics://127.0.0.1:${(acceptor.address() as AddressInfo).port}`;
    const app = await startNode();
    if (isTraced) instrumentNode(app);
    await Promise.all([replayAcceptor(), callScenario(app, address, SAMPLE)]);
  },
);
