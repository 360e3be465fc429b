import * as fc from "fast-check";
import { afterAll, beforeAll, expect } from "vitest";
import { applyMutation, defineFuzzTest, MUTATIONS } from "../../src/testing/fuzz.ts";
import { toSlice } from "../../src/transport/onc/datagram/datagram.ts";
import { parseReply } from "../../src/transport/onc/gss/client-messages.ts";
import { ClientSession } from "../../src/transport/onc/gss/client-session.ts";
import { AcceptorCredential } from "../../src/transport/onc/gss/gss-api.ts";
import * as protocol from "../../src/transport/onc/gss/protocol.ts";
import { KDC, type Kdc, SERVICE, startKdc } from "../testing/kdc.ts";
import { describeWith } from "../testing/peers.ts";
import { createContextPair } from "./testing/context-pair.ts";

const RESULT = Buffer.from("the expected result.");
const SEQUENCE_NUMBER = 7;

/** Surrounds `bytes` with other data, which a parser must not read. */
function embedBytes(bytes: Uint8Array) {
  const padding = Buffer.alloc(16, 1);
  return { ...toSlice(Buffer.concat([padding, bytes, padding])), start: 16, end: 16 + bytes.length };
}

defineFuzzTest(
  "RPCSEC_GSS credentials and INIT results",
  { cases: 2000, outcomes: ["decoded", "malformed"] },
  async () => {
    const handle = Buffer.from("handle");
    const samples = [
      [
        protocol.encodeGssCredential({ version: 1, procedure: 0, sequenceNumber: 1, service: 3, handle }),
        protocol.decodeGssCredential,
      ],
      [
        protocol.encodeInitResult({ handle, major: 0, minor: 0, windowSize: 5, token: RESULT }),
        protocol.decodeInitResult,
      ],
      [protocol.encodeInitArguments(RESULT), protocol.decodeInitArguments],
    ] as const;
    return [
      fc.tuple(fc.constantFrom(...samples), MUTATIONS),
      ([[sample, decodeSample], mutation]) => {
        const bytes = applyMutation(sample, mutation);
        const value = decodeSample(embedBytes(bytes));
        expect(value).toEqual(decodeSample(toSlice(bytes)));
        return value ? "decoded" : "malformed";
      },
    ];
  },
);

describeWith(KDC, "protected replies", () => {
  let kdc: Kdc;
  let credential: AcceptorCredential;
  let pair: ReturnType<typeof createContextPair>;
  beforeAll(async () => {
    kdc = await startKdc();
    credential = new AcceptorCredential(SERVICE);
    pair = createContextPair(SERVICE, credential);
  });
  afterAll(async () => {
    pair[Symbol.dispose]();
    credential.dispose();
    await kdc.stop();
  });

  const outcomes = ["malformed", "invalid verifier", "invalid body", "unchanged result"];
  defineFuzzTest("a mutated reply never yields another result", { cases: 3000, outcomes }, async () => {
    const samples = [protocol.SERVICE_INTEGRITY, protocol.SERVICE_PRIVACY].map((service) => ({
      session: new ClientSession(pair.client, new Uint8Array(4), service, 5),
      message: Buffer.concat([
        protocol.encodeFields(
          1,
          1,
          0,
          protocol.RPCSEC_GSS,
          protocol.createReplyVerifier(pair.server, SEQUENCE_NUMBER),
          0,
        ),
        protocol.protectBody(pair.server, service, SEQUENCE_NUMBER, RESULT),
      ]),
    }));
    return [
      fc.tuple(fc.nat(1), MUTATIONS),
      ([index, mutation]) => {
        const { session, message } = samples[index];
        let reply: ReturnType<typeof parseReply>;
        try {
          reply = parseReply(embedBytes(applyMutation(message, mutation)));
        } catch (error) {
          expect(String(error)).toContain("malformed ONC RPC message");
          return "malformed";
        }
        if (session.findVerifiedNumber(reply, [SEQUENCE_NUMBER]) === undefined) return "invalid verifier";
        if (!reply.body) return "error reply";
        const result = session.unprotectResult(SEQUENCE_NUMBER, reply.body);
        if (!result) return "invalid body";
        expect(RESULT.equals(result.bytes.subarray(result.start, result.end))).toBe(true);
        return "unchanged result";
      },
    ];
  });
});
