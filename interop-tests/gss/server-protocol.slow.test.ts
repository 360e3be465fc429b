import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, describe, expect, test, vi } from "vitest";
import { createRange, waitUntil } from "../../src/testing/nodes.ts";
import { GssContext } from "../../src/transport/onc/gss/gss-api.ts";
import { encodeWords } from "../../src/transport/onc/testing/wire.ts";
import { KDC, type Kdc, SECOND_SERVICE, startKdc } from "../testing/kdc.ts";
import { describeWith } from "../testing/peers.ts";
import { ECHO_V1 } from "./echo.gen.ts";
import { startEchoServer } from "./testing/echo-server.ts";
import {
  CONTINUE_INIT,
  createInitiator,
  createSession,
  DESTROY,
  ECHO,
  encodeInit,
  encodeOpaque,
  exchangeMessage,
  INTEGRITY,
  NONE,
  openChannel,
  PRIVACY,
  parseInitReply,
  parseReply,
  WHOAMI,
} from "./testing/raw-client.ts";

vi.setConfig({ testTimeout: 15_000 });

const SUM = { result: encodeWords([5]) };
const [BADCRED, REJECTEDCRED, BADVERF, TOOWEAK, CREDPROBLEM, CTXPROBLEM] = [1, 2, 3, 5, 13, 14].map(
  (authStatus) => ({ authStatus }),
);
const [PROG_MISMATCH, PROC_UNAVAIL, GARBAGE_ARGS, SYSTEM_ERR] = [2, 3, 4, 5].map((status) => ({ status }));
const NO_BYTES = Buffer.alloc(0);
const DESTROY_FIELDS = { control: DESTROY, procedure: 0, args: NO_BYTES };

async function startSession(scheme: string, service = PRIVACY, options = {}) {
  const server = await startEchoServer(scheme, options);
  const channel = await openChannel(server.address);
  return { ...server, channel, ...(await createSession(channel, { service })) };
}

function flipBit(call, offset: number) {
  call.message[offset] ^= 1;
  return call;
}

describeWith(KDC, "the RPCSEC_GSS server's protocol", () => {
  let kdc: Kdc;
  beforeAll(async () => {
    kdc = await startKdc({ clockSkewSeconds: 2 });
  });
  afterAll(() => kdc.stop());

  describe.each(["tcp", "udp"])("over %s", (scheme) => {
    test("a replayed or too old sequence number is dropped, and a reordered one runs", async () => {
      const { channel, createCall, sendCall, runCall, windowSize, runs } = await startSession(scheme);
      const first = createCall({ sequenceNumber: windowSize + 10 });
      expect(await sendCall(first)).toEqual(SUM);
      channel.sendMessage(first.message);
      channel.sendMessage(createCall({ sequenceNumber: 10 }).message);
      // `runCall` checks that the next reply has its xid.
      expect(await runCall({ sequenceNumber: 11 })).toEqual(SUM);
      expect(runs).toHaveLength(2);
    });

    test("a denied call is counted in the statistics, and a control message is not", async () => {
      const { node, createCall, sendCall } = await startSession(scheme);
      const call = createCall();
      expect(await sendCall(flipBit(call, call.bodyOffset - 1))).toEqual(CREDPROBLEM);
      expect(node.stats().calls).toMatchObject([{ rpcs: 1, errors: [{ code: "AUTH_ERROR", count: 1 }] }]);
    });

    test("an altered header is denied, and does not move the window", async () => {
      const { createCall, sendCall, runCall, runs } = await startSession(scheme);
      const [procedureOffset, sequenceOffset, verifierFlavorOffset] = [23, 40, 71];
      for (const offset of [procedureOffset, sequenceOffset, createCall().bodyOffset - 1])
        expect(await sendCall(flipBit(createCall({ sequenceNumber: 1 }), offset))).toEqual(CREDPROBLEM);
      expect(await sendCall(flipBit(createCall(), verifierFlavorOffset))).toEqual(BADVERF);
      expect(runs).toEqual([]);
      expect(await runCall({ sequenceNumber: 1 })).toEqual(SUM);
    });

    test.each([INTEGRITY, PRIVACY])(
      "with service %i, a bad body or inner number is GARBAGE_ARGS",
      async (service) => {
        const { createCall, sendCall, runCall, runs } = await startSession(scheme, service);
        const call = createCall();
        expect(await sendCall(flipBit(call, call.bodyOffset + 12))).toEqual(GARBAGE_ARGS);
        expect(await runCall({ innerNumber: 999 })).toEqual(GARBAGE_ARGS);
        const truncated = createCall();
        expect(await sendCall({ ...truncated, message: truncated.message.subarray(0, -4) })).toEqual(
          GARBAGE_ARGS,
        );
        expect(runs).toEqual([]);
        expect(await runCall({ xid: call.xid })).toEqual(SUM);
      },
    );

    test("an invalid credential gets the status of RFC 2203", async () => {
      const { channel, runCall, runs } = await startSession(scheme);
      expect(await runCall({ handle: Buffer.alloc(16) })).toEqual(CREDPROBLEM);
      expect(await runCall({ sequenceNumber: 2 ** 31 })).toEqual(CTXPROBLEM);
      for (const fields of [
        { version: 2 },
        { service: 0 },
        { service: 4 },
        { control: 4 },
        { control: DESTROY },
      ])
        expect(await runCall(fields), JSON.stringify(fields)).toEqual(BADCRED);
      expect(parseReply(await exchangeMessage(channel, encodeInit(NO_BYTES, { version: 2 })))).toMatchObject(
        REJECTEDCRED,
      );
      expect(runs).toEqual([]);
    });

    test("accepted error replies have a valid verifier", async () => {
      const handlers = { WHOAMI: () => Promise.reject(new Error("failed")) };
      const { runCall } = await startSession(scheme, PRIVACY, {
        handlers,
        limits: { maxMessageBytes: 4096 },
      });
      expect(await runCall({ programVersion: 2 })).toEqual(PROG_MISMATCH);
      expect(await runCall({ procedure: 9 })).toEqual(PROC_UNAVAIL);
      expect(await runCall({ args: NO_BYTES })).toEqual(GARBAGE_ARGS);
      expect(await runCall({ procedure: WHOAMI, args: NO_BYTES })).toEqual(SYSTEM_ERR);
      expect(await runCall({ procedure: ECHO, args: encodeOpaque(Buffer.alloc(8192)) })).toEqual(SYSTEM_ERR);
      expect(await runCall()).toEqual(SUM);
    });

    test("a level below minProtection is too weak, except for procedure 0", async () => {
      const { runCall, runs } = await startSession(scheme, INTEGRITY, {
        gss: { minProtection: "integrity" },
      });
      expect(await runCall({ service: NONE })).toEqual(TOOWEAK);
      expect(await runCall({ service: NONE, procedure: 0 })).toEqual(TOOWEAK);
      expect(await runCall({ service: NONE, procedure: 0, args: NO_BYTES })).toEqual({ result: NO_BYTES });
      expect(runs).toEqual([]);
      expect([await runCall(), await runCall({ service: PRIVACY })]).toEqual([SUM, SUM]);
    });

    test("a call without a credential does not inherit the previous call's principal", async () => {
      const { channel, runCall, runs } = await startSession(scheme);
      await runCall({ xid: 7 });
      const plainCall = encodeWords([7, 0, 2, ECHO_V1.program, 1, 2, 0, 0, 0, 0, 2, 3]);
      expect(parseReply(await exchangeMessage(channel, plainCall))).toMatchObject(TOOWEAK);
      expect(runs).toHaveLength(1);
    });

    test("DESTROY ends a context, and frees it after its running call has replied", async () => {
      const result = Promise.withResolvers<number>();
      const session = await startSession(scheme, PRIVACY, { handlers: { ADD: () => result.promise } });
      using dispose = vi.spyOn(GssContext.prototype, "dispose");
      const running = session.createCall();
      session.channel.sendMessage(running.message);
      expect(await session.runCall(DESTROY_FIELDS)).toEqual({ result: NO_BYTES });
      expect(await session.runCall()).toEqual(CREDPROBLEM);
      expect(dispose).not.toHaveBeenCalled();
      result.resolve(5);
      expect(session.openReply(running, await session.channel.readMessage())).toEqual(SUM);
      expect(dispose).toHaveBeenCalledOnce();
    });

    test("a ticket for another service, or an invalid token, creates no context", async () => {
      const { channel, handle, runCall, faults, node } = await startSession(scheme);
      const requests = [
        encodeInit(createInitiator({ service: SECOND_SERVICE }).token),
        encodeInit(Buffer.from("invalid")),
        encodeInit(NO_BYTES),
        encodeInit(createInitiator().token, { control: CONTINUE_INIT, handle }),
      ];
      for (const [index, request] of requests.entries()) {
        const reply = parseInitReply(await exchangeMessage(channel, request));
        expect(reply, `request ${index}`).toMatchObject({ flavor: 0, status: 0, handle: NO_BYTES });
        expect(reply.major >>> 16).not.toBe(0);
      }
      expect(faults[0]).toMatch(/second\/localhost/);
      expect(node.ics.authenticator.acceptor.established.size).toBe(1);
      expect(await runCall()).toEqual(SUM);
    });

    test("a resent INIT gets the same context", async () => {
      const channel = await openChannel((await startEchoServer(scheme)).address);
      const request = encodeInit(createInitiator().token);
      const { handle, token } = parseInitReply(await exchangeMessage(channel, request));
      expect(parseInitReply(await exchangeMessage(channel, request))).toMatchObject({
        major: 0,
        handle,
        token,
      });
    });

    test.each([NONE, INTEGRITY, PRIVACY])(
      "with service %i, each argument owns its buffer",
      async (service) => {
        const received: Uint8Array[] = [];
        const handlers = { ECHO: (bytes) => new Uint8Array(received.push(bytes) * 0) };
        const { runCall } = await startSession(scheme, service, { handlers });
        const sizes = [1, 100, 3000, 60_000, ...(scheme === "tcp" ? [2 ** 20] : [])];
        for (const size of sizes)
          await runCall({ procedure: ECHO, args: encodeOpaque(Buffer.alloc(size, 7)) });
        expect(received.map(({ length }) => length)).toEqual(sizes);
        for (const bytes of received) {
          const whole = new Uint8Array(bytes.buffer);
          expect(bytes.every((byte) => byte === 7)).toBe(true);
          expect(whole.length).toBeLessThanOrEqual(2 * bytes.length);
          expect(whole.filter(Boolean).length).toBe(bytes.length);
        }
      },
    );
  });

  test("an expired context gets RPCSEC_GSS_CTXPROBLEM", async () => {
    const channel = await openChannel((await startEchoServer("tcp")).address);
    const cache = kdc.kinit("bob", { lifetimeSeconds: 2, cacheName: "short" });
    const { runCall } = await createSession(channel, { cache });
    let outcome = await runCall();
    expect(outcome).toEqual(SUM);
    while (outcome.result) outcome = await sleep(100).then(() => runCall());
    expect(outcome).toEqual(CTXPROBLEM);
  });

  test("unwrapped arguments count against the node's limits, and all 1,000 run in reverse sequence order", async () => {
    const release = Promise.withResolvers<void>();
    const options = {
      limits: { maxHeldBytes: 100_000 },
      handlers: { ECHO: (bytes) => release.promise.then(() => bytes) },
    };
    const { node, channel, createCall, openReply } = await startSession("tcp", PRIVACY, options);
    const calls = createRange(1000)
      .map((index) => createCall({ procedure: ECHO, args: encodeOpaque(Buffer.alloc(1000, index)) }))
      .reverse();
    for (const { message } of calls) channel.sendMessage(message);
    await waitUntil(() => node.ics.server.throttledQueues.size > 0);
    const { callCount, bytes } = node.ics.usage.loads[0];
    expect(callCount).toBeLessThan(1000);
    expect(bytes).toBeGreaterThanOrEqual(callCount * 1004);
    release.resolve();
    for (const call of calls)
      expect(openReply(call, await channel.readMessage()).result.equals(call.args)).toBe(true);
  });

  test("over UDP, a resend with a new sequence number runs once, and only for its principal and level", async () => {
    const { channel, runCall, runs } = await startSession("udp");
    const bob = await createSession(channel, { cache: kdc.kinit("bob", { cacheName: "bob" }) });
    const renewed = await createSession(channel);
    const fields = { xid: 7, procedure: WHOAMI, args: NO_BYTES };
    const [aliceReply, bobReply] = ["alice", "bob"].map((name) => ({
      result: encodeOpaque(Buffer.from(`${name}@ICS.TEST`)),
    }));
    for (const run of [runCall, runCall, renewed.runCall]) expect(await run(fields)).toEqual(aliceReply);
    expect(await bob.runCall(fields)).toEqual(bobReply);
    expect(runs).toEqual(["alice@ICS.TEST", "bob@ICS.TEST"]);
    await runCall({ ...fields, service: NONE });
    expect(runs).toHaveLength(3);
  });

  test("over UDP, a result that fits only without its protection is SYSTEM_ERR", async () => {
    const handlers = { ECHO: () => new Uint8Array(65_440) };
    const { runCall } = await startSession("udp", PRIVACY, { handlers });
    expect(await runCall({ procedure: ECHO, args: encodeOpaque(NO_BYTES) })).toEqual(SYSTEM_ERR);
  });

  test.each(["tcp", "udp"])(
    "over %s, close() frees a context whose calls were resent or never ran",
    async (scheme) => {
      const { node, channel, createCall, runCall } = await startSession(scheme, PRIVACY, {
        handlers: { WHOAMI: () => sleep(50, "") },
      });
      using dispose = vi.spyOn(GssContext.prototype, "dispose");
      for (const _ of [1, 2, 3])
        channel.sendMessage(createCall({ xid: 7, procedure: WHOAMI, args: NO_BYTES }).message);
      await runCall({ innerNumber: 0 });
      await node.close();
      expect(dispose).toHaveBeenCalledOnce();
    },
  );
});
