/** An RPCSEC_GSS client whose tests choose each field. It encodes the messages itself, and uses only the binding. */
import { createSocket } from "node:dgram";
import { on, once } from "node:events";
import { expect, onTestFinished } from "vitest";
import { GssContext } from "../../../src/transport/onc/gss/gss-api.ts";
import {
  connectTcpClient,
  encodeWords,
  getPort,
  LAST_FRAGMENT,
} from "../../../src/transport/onc/testing/wire.ts";
import { SERVICE } from "../../testing/kdc.ts";
import { ECHO_V1 } from "../echo.gen.ts";

export const [DATA, INIT, CONTINUE_INIT, DESTROY] = [0, 1, 2, 3];
export const [NONE, INTEGRITY, PRIVACY] = [1, 2, 3];
export const [ECHO, ADD, WHOAMI] = [1, 2, 3];
const NO_BYTES = Buffer.alloc(0);

export function encodeOpaque(bytes: Uint8Array) {
  return Buffer.concat([encodeWords([bytes.length]), bytes, Buffer.alloc(-bytes.length & 3)]);
}

function createCursor(bytes: Buffer) {
  let offset = 0;
  const readWord = () => {
    offset += 4;
    return bytes.readUInt32BE(offset - 4);
  };
  const readOpaque = () => {
    const length = readWord();
    const opaque = bytes.subarray(offset, offset + length);
    offset += length + (-length & 3);
    return opaque;
  };
  return { readWord, readOpaque, readRest: () => bytes.subarray(offset) };
}

export function encodeHeader({
  xid = 1,
  programVersion = 1,
  procedure = 0,
  version = 1,
  control = DATA,
  sequenceNumber = 0,
  service = NONE,
  handle = NO_BYTES as Uint8Array,
}) {
  const credential = Buffer.concat([
    encodeWords([version, control, sequenceNumber, service]),
    encodeOpaque(handle),
  ]);
  return Buffer.concat([
    encodeWords([xid, 0, 2, ECHO_V1.program, programVersion, procedure, 6]),
    encodeOpaque(credential),
  ]);
}

export function encodeInit(token: Uint8Array, fields = {}) {
  return Buffer.concat([
    encodeHeader({ control: INIT, ...fields }),
    encodeWords([0, 0]),
    encodeOpaque(token),
  ]);
}

/** Returns `{ xid, authStatus }` for a denial, and otherwise the fields of the accepted reply. */
export function parseReply(reply: Buffer) {
  const { readWord, readOpaque, readRest } = createCursor(reply);
  const [xid, , isDenied, flavor] = [readWord(), readWord(), readWord(), readWord()];
  if (isDenied) return { xid, authStatus: readWord() };
  return { xid, flavor, verifier: readOpaque(), status: readWord(), body: readRest() };
}

export function parseInitReply(reply: Buffer) {
  const { body, ...header } = parseReply(reply);
  const { readWord, readOpaque } = createCursor(body);
  return {
    ...header,
    handle: readOpaque(),
    major: readWord(),
    minor: readWord(),
    windowSize: readWord(),
    token: readOpaque(),
  };
}

export interface Channel {
  sendMessage(message: Buffer): void;
  readMessage(): Promise<Buffer>;
}

export function exchangeMessage(channel: Channel, message: Buffer) {
  channel.sendMessage(message);
  return channel.readMessage();
}

export async function openChannel(address: string): Promise<Channel> {
  if (address.startsWith("tcp")) {
    const { socket, readRecord } = await connectTcpClient(address);
    return {
      sendMessage: (message) =>
        socket.write(Buffer.concat([encodeWords([LAST_FRAGMENT + message.length]), message])),
      readMessage: readRecord,
    };
  }
  const socket = createSocket("udp4");
  const messages = on(socket, "message");
  onTestFinished(() => void socket.close());
  await once(socket.bind(0, "127.0.0.1"), "listening");
  return {
    sendMessage: (message) => socket.send(message, getPort(address), "127.0.0.1"),
    readMessage: async () => (await messages.next()).value[0],
  };
}

/** Returns an initiator and its first token. `cache` is a result of `kdc.kinit`. */
export function createInitiator({ service = SERVICE, cache = process.env.KRB5CCNAME } = {}) {
  const defaultCache = process.env.KRB5CCNAME;
  const gss = GssContext.createInitiator(service);
  onTestFinished(() => gss.dispose());
  process.env.KRB5CCNAME = cache;
  try {
    return { gss, token: gss.processToken() };
  } finally {
    process.env.KRB5CCNAME = defaultCache;
  }
}

/** Creates a context over `channel`. */
export async function createSession(
  channel: Channel,
  { service = PRIVACY, cache = process.env.KRB5CCNAME } = {},
) {
  const { gss, token } = createInitiator({ cache });
  const {
    handle,
    windowSize,
    verifier,
    token: replyToken,
  } = parseInitReply(await exchangeMessage(channel, encodeInit(token)));
  gss.processToken(replyToken);
  expect(gss.verifyMic(encodeWords([windowSize]), verifier)).toBe(true);
  let nextNumber = 1;

  function createCall(overrides = {}) {
    const defaults = {
      procedure: ADD,
      args: encodeWords([2, 3]),
      service,
      handle,
      sequenceNumber: nextNumber++,
    };
    const fields = { ...defaults, xid: 1000 + nextNumber, innerNumber: undefined, ...overrides };
    const header = encodeHeader(fields);
    const data = Buffer.concat([encodeWords([fields.innerNumber ?? fields.sequenceNumber]), fields.args]);
    let body = [fields.args];
    if (fields.service === INTEGRITY) body = [data, gss.getMic(data)].map(encodeOpaque);
    if (fields.service === PRIVACY) body = [encodeOpaque(gss.wrap(data))];
    const head = Buffer.concat([header, encodeWords([6]), encodeOpaque(gss.getMic(header))]);
    return { ...fields, bodyOffset: head.length, message: Buffer.concat([head, ...body]) };
  }

  /** Checks that `reply` answers `call` with a valid verifier and body, and returns its status or result. */
  function openReply(call: ReturnType<typeof createCall>, reply: Buffer) {
    const { xid, authStatus, flavor, verifier, status, body } = parseReply(reply);
    expect(xid).toBe(call.xid);
    if (authStatus !== undefined) return { authStatus };
    expect([flavor, gss.verifyMic(encodeWords([call.sequenceNumber]), verifier)]).toEqual([6, true]);
    if (status !== 0) return { status };
    if (call.service === NONE) return { result: body };
    const { readOpaque } = createCursor(body);
    const data = call.service === PRIVACY ? Buffer.from(gss.unwrap(readOpaque())) : readOpaque();
    if (call.service === INTEGRITY) expect(gss.verifyMic(data, readOpaque())).toBe(true);
    expect(data.readUInt32BE()).toBe(call.sequenceNumber);
    return { result: data.subarray(4) };
  }

  const sendCall = async (call = createCall()) =>
    openReply(call, await exchangeMessage(channel, call.message));
  return {
    handle,
    windowSize,
    createCall,
    openReply,
    sendCall,
    runCall: (overrides = {}) => sendCall(createCall(overrides)),
  };
}
