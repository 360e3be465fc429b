import { deepStrictEqual, ok } from "node:assert";
import * as fc from "fast-check";
import { afterAll, beforeAll, onTestFinished } from "vitest";
import { createIncomingCall } from "../../src/ics/common/transport.ts";
import { applyMutation, defineFuzzTest, MUTATIONS } from "../../src/testing/fuzz.ts";
import { toSlice } from "../../src/transport/onc/datagram/datagram.ts";
import { GssServer } from "../../src/transport/onc/gss/server.ts";
import { readCall } from "../../src/transport/onc/messages.ts";
import { KDC, type Kdc, SERVICE, startKdc } from "../testing/kdc.ts";
import { describeWith } from "../testing/peers.ts";
import {
  createInitiator,
  createSession,
  encodeInit,
  INTEGRITY,
  NONE,
  PRIVACY,
} from "./testing/raw-client.ts";

const MARGIN = Buffer.alloc(13, 0xff);

/** Passes `bytes` to `server` between other bytes, as in a socket's read buffer. */
function authenticateMessage(server: GssServer, bytes: Buffer) {
  const message = {
    ...toSlice(Buffer.concat([MARGIN, bytes, MARGIN])),
    start: MARGIN.length,
    end: MARGIN.length + bytes.length,
  };
  const call = createIncomingCall({ address: "fuzzer" });
  try {
    readCall(message, call);
  } catch (error) {
    if (/^the peer sent a malformed/.test(error.message)) return { call };
    throw error;
  }
  return { call, secured: server.authenticateCall(call, message, MARGIN.length) };
}

describeWith(KDC, "the RPCSEC_GSS server's parser", () => {
  let kdc: Kdc;
  beforeAll(async () => {
    kdc = await startKdc();
  });
  afterAll(() => kdc.stop());

  const options = { cases: 3000, outcomes: ["verified", "answered", "not RPCSEC_GSS"] };
  defineFuzzTest(
    "a mutated call gets a principal only if its protected bytes are unchanged",
    options,
    async () => {
      const server = new GssServer({ service: SERVICE }, { reportFault() {} });
      onTestFinished(() => server.dispose());
      const replies: Buffer[] = [];
      const { createCall } = await createSession({
        sendMessage: (bytes) => replies.push(authenticateMessage(server, bytes).secured.response),
        readMessage: async () => replies.pop(),
      });
      const init = { message: encodeInit(createInitiator().token) };
      return [
        fc.tuple(fc.constantFrom(undefined, NONE, INTEGRITY, PRIVACY), MUTATIONS),
        ([service, mutation]) => {
          const original = service ? createCall({ service }) : init;
          const mutated = applyMutation(original.message, mutation);
          const { call, secured } = authenticateMessage(server, mutated);
          if (!secured?.args) {
            deepStrictEqual(call.principal, undefined);
            ok(!secured?.response || call.rejection);
            return secured ? "answered" : "not RPCSEC_GSS";
          }
          const { bytes, start, end } = secured.args;
          deepStrictEqual(
            mutated.subarray(0, original.bodyOffset),
            original.message.subarray(0, original.bodyOffset),
          );
          const expectedArgs = service === NONE ? mutated.subarray(original.bodyOffset) : original.args;
          deepStrictEqual(Buffer.from(bytes.subarray(start, end)), expectedArgs);
          secured.finishCall(undefined);
          return "verified";
        },
      ];
    },
  );
});
