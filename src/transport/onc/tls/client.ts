import { isIP, type Socket } from "node:net";
import type { SecureContext, TLSSocket } from "node:tls";
import type { ProgramVersion } from "../../../ics/common/transport.ts";
import { loadTls } from "../../../util/builtins.ts";
import { getMonotonicMs, MAX_TIMER_DELAY_MS } from "../../../util/clock.ts";
import { escapeControlCharacters, getErrorMessage } from "../../../util/text.ts";
import { parseHostPort } from "../../address.ts";
import { CONNECTION_LIMIT_HINT, isClosedByPeer } from "../../close-causes.ts";
import { findTlsReason, reportRejectedHandshake } from "../../handshake-reporter.ts";
import type { SecurityHolder } from "../../security.ts";
import { isCall } from "../messages.ts";
import type { UpgradeRequest } from "../stream/link.ts";
import { getClientContext } from "./client-context.ts";
import { ALPN_PROTOCOLS, encodeNullCall, encodeProbe, ProbeReplyParser, parseReplyStatus } from "./probe.ts";
import { SetupReader } from "./setup-reader.ts";

/** The delay before procedure 0 is first resent is this plus the duration of the handshake. It then doubles. */
const BASE_RESEND_DELAY_MS = 20;
/** A handshake times out after this plus four times the duration of the probe. It doubles for each new connection. */
const BASE_HANDSHAKE_TIMEOUT_MS = 1000;

interface Step {
  readonly name: string;
  /** The likely cause if the server closes the connection during this step. */
  readonly closeHint: string;
}

const PROBE_STEP: Step = {
  name: "the AUTH_TLS probe",
  closeHint: `the server may not support RPC over TLS; otherwise ${CONNECTION_LIMIT_HINT}`,
};
const HANDSHAKE_STEP: Step = { name: "the TLS handshake", closeHint: "the server may not support TLS 1.3" };
const NULL_CALL_STEP: Step = {
  name: "the call to procedure 0 after the TLS handshake",
  closeHint: "the server may have rejected this node's certificate ('tls.cert'), or may require one",
};

/**
 * Resolves when `isComplete` returns true for an `eventName` event of `socket`. Rejects if it throws, if the socket
 * fails or ends, or if `signal` aborts.
 */
async function waitForSocketEvent(
  socket: Socket,
  eventName: "data" | "secureConnect",
  signal: AbortSignal,
  isComplete: (chunk: Buffer) => boolean = () => true,
): Promise<void> {
  signal.throwIfAborted();
  const { promise, resolve, reject } = Promise.withResolvers<void>();
  const onAbort = (): void => reject(signal.reason);
  const onEnd = (): void => reject(socket.errored ?? new Error("socket disconnected"));
  const onEvent = (chunk: Buffer): void => {
    try {
      if (!isComplete(chunk)) return;
      resolve();
    } catch (error) {
      reject(error);
    }
    socket.off(eventName, onEvent);
  };
  signal.addEventListener("abort", onAbort);
  socket.on(eventName, onEvent).on("error", reject).on("end", onEnd).on("close", onEnd);
  try {
    await promise;
    if (socket.destroyed || socket.readableEnded) throw socket.errored ?? new Error("socket disconnected");
  } finally {
    signal.removeEventListener("abort", onAbort);
    socket.off(eventName, onEvent).off("error", reject).off("end", onEnd).off("close", onEnd);
  }
}

function sendProbe(socket: Socket, xid: number, service: ProgramVersion, signal: AbortSignal): Promise<void> {
  const parser = new ProbeReplyParser(xid);
  socket.write(encodeProbe(xid, service));
  return waitForSocketEvent(socket, "data", signal, (chunk) => {
    if (!parser.push(chunk)) return false;
    // Any later byte is input of the TLS handshake.
    socket.pause();
    return true;
  });
}

/**
 * Calls procedure 0 until any reply to it arrives, so that no user's call is the first inside TLS. nfs-ganesha 15
 * often loses that one, and a TLS 1.3 server rejects a client certificate only after the client's handshake has ended.
 */
async function confirmSession(
  socket: TLSSocket,
  xid: number,
  service: ProgramVersion,
  resendDelayMs: number,
  signal: AbortSignal,
): Promise<void> {
  const call = encodeNullCall(xid, service);
  let timer: NodeJS.Timeout | undefined;
  const sendCall = (delayMs: number): void => {
    socket.write(call);
    timer = setTimeout(sendCall, Math.min(delayMs, MAX_TIMER_DELAY_MS), 2 * delayMs);
  };
  const reader = new SetupReader((record) => {
    if (isCall(record)) return false;
    const reply = parseReplyStatus(record);
    // nfs-ganesha repeats its reply to the probe in place of the call that it loses.
    if (reply.xid !== xid) return false;
    // A gateway closes the connection after this reply, and the outcome of calls sent meanwhile would be unknown.
    if (reply.failure?.code === "SYSTEM_ERR")
      throw new Error("the reply is SYSTEM_ERR: if the server is a gateway, its target is unreachable");
    return true;
  });
  sendCall(resendDelayMs);
  try {
    await waitForSocketEvent(socket, "data", signal, (chunk) => {
      const remainder = reader.push(chunk);
      if (remainder) socket.pause().unshift(remainder);
      return remainder !== undefined;
    });
  } finally {
    clearTimeout(timer);
  }
}

function startHandshake(socket: Socket, address: string, secureContext: SecureContext): TLSSocket {
  // The name is the user's, even if an rpcbind lookup has resolved it. Certificates have no zone or trailing dot.
  const host = parseHostPort(address).host.replace(/%.*|\.$/, "");
  return loadTls().connect({
    socket,
    host,
    // RFC 6066 forbids an IP address in SNI.
    servername: isIP(host) ? undefined : host,
    secureContext,
    // Explicit, so that NODE_TLS_REJECT_UNAUTHORIZED has no effect.
    rejectUnauthorized: true,
    // The result is not checked: nfs-ganesha selects no protocol.
    ALPNProtocols: ALPN_PROTOCOLS,
  });
}

/** Resolves with a verified TLS socket, or with undefined if the handshake timed out. Otherwise rejects. */
async function attemptUpgrade(
  plainSocket: Socket,
  security: SecurityHolder,
  { address, context, service, nextXid, signal, onStep }: UpgradeRequest,
  baseTimeoutMs: number,
): Promise<TLSSocket | undefined> {
  // An error between two steps would otherwise be uncaught.
  plainSocket.setNoDelay(true).on("error", () => {});
  let socket: TLSSocket | undefined;
  let handshakeTimeout: AbortSignal | undefined;
  let step = PROBE_STEP;
  let stepStartedAt = 0;
  /** Returns the duration of the previous step, in milliseconds. */
  const beginStep = (nextStep: Step): number => {
    const previousStartedAt = stepStartedAt;
    step = nextStep;
    stepStartedAt = getMonotonicMs();
    onStep(step.name);
    return Math.ceil(stepStartedAt - previousStartedAt);
  };
  try {
    const secureContext = getClientContext(security.current);
    beginStep(PROBE_STEP);
    // Both xids precede the link's calls, so that a late reply neither answers one nor confirms a one-way message.
    await sendProbe(plainSocket, (nextXid - 2) | 0, service, signal);
    const probeMs = beginStep(HANDSHAKE_STEP);
    handshakeTimeout = AbortSignal.timeout(Math.min(baseTimeoutMs + 4 * probeMs, MAX_TIMER_DELAY_MS));
    socket = startHandshake(plainSocket, address, secureContext).on("error", () => {});
    await waitForSocketEvent(socket, "secureConnect", AbortSignal.any([signal, handshakeTimeout]));
    const handshakeMs = beginStep(NULL_CALL_STEP);
    await confirmSession(socket, (nextXid - 1) | 0, service, BASE_RESEND_DELAY_MS + handshakeMs, signal);
    return socket;
  } catch (cause) {
    (socket ?? plainSocket).destroy();
    if (handshakeTimeout?.aborted && cause === handshakeTimeout.reason) return undefined;
    const message = getErrorMessage(cause);
    const detail = isClosedByPeer(message)
      ? `the peer closed the connection: ${step.closeHint}`
      : (findTlsReason(message) ?? message);
    const reason = `${step.name} failed: ${detail}`;
    if (!signal.aborted) reportRejectedHandshake(context, "to", address, reason);
    // The reason may quote names from the server's certificate.
    throw new Error(escapeControlCharacters(reason), { cause });
  }
}

/**
 * The client side of RFC 9289. Resolves with a verified TLS socket, and never with a plain one. It reconnects after
 * a handshake timeout, because nfs-ganesha 15 occasionally never answers a ClientHello.
 */
export async function connectWithTls(
  openSocket: () => Promise<Socket>,
  security: SecurityHolder,
  request: UpgradeRequest,
): Promise<TLSSocket> {
  for (let timeoutMs = BASE_HANDSHAKE_TIMEOUT_MS; ; timeoutMs *= 2) {
    request.signal.throwIfAborted();
    const socket = await attemptUpgrade(await openSocket(), security, request, timeoutMs);
    if (socket) return socket;
  }
}
