/** The conformance suite, which each transport's test file runs. */
import { randomBytes } from "node:crypto";
import type { Duplex } from "node:stream";
import { describe, expect, test } from "vitest";
import { type Handlers, type NodeOptions, XdrError } from "../index.ts";
import {
  createMemoryAddress,
  createRange,
  expectRpcError,
  startNode,
  startPair,
  waitForAbort,
  waitForEvent,
  waitUntil,
} from "./nodes.ts";
import { testOwnership } from "./ownership/property.ts";
import { PROBE_V1, SIDE_V2, SIDE_V3, SIDE_V4 } from "./probe.gen.ts";
import { isSlowRun } from "./slow-run.ts";

interface ConformanceOptions {
  /** Returns an unused address to listen on. */
  listen?(): string;
  /**
   * An alternative to `listen`: returns the server and client ends of a new stream, which cannot reconnect.
   */
  streams?(): Promise<[Duplex, Duplex]>;
  /** Options for both the server and the client node. */
  options?: NodeOptions;
  /** True if the protocol carries signals, deadlines and priorities. */
  ics: boolean;
  /** True if the transport is connectionless, limits message size and may drop messages. */
  datagrams?: boolean;
}

export function testConformance(
  name: string,
  { listen, streams, options = {}, ics, datagrams = false }: ConformanceOptions,
) {
  async function startTestPair(
    handlers: Handlers<typeof PROBE_V1> = {},
    server: NodeOptions = {},
    app: NodeOptions = {},
  ) {
    const listenAddress = (listen ?? createMemoryAddress)();
    const nodes = await startPair(
      handlers,
      { listen: [listenAddress], ...options, ...server },
      { ...options, ...app },
    );
    if (!streams) return nodes;
    const [served, address] = await streams();
    nodes.server.accept(served);
    return { ...nodes, address, probe: nodes.app.client(PROBE_V1, address) };
  }
  const testIfReconnecting = datagrams || streams ? () => {} : test;
  const testIfStream = datagrams ? () => {} : test;
  const testIfIcs = ics ? test : () => {};

  testOwnership(name, {
    async startNodes(serverOptions, appOptions) {
      const server = await startNode({ listen: listen ? [listen()] : [], ...options, ...serverOptions });
      const app = await startNode({ ...options, ...appOptions });
      if (!streams) return { server, app, address: server.addresses[0] };
      const [served, address] = await streams();
      server.accept(served);
      return { server, app, address };
    },
    hasAddress: !streams,
    blockingOptions: streams || listen === createMemoryAddress ? undefined : options,
    datagrams,
  });

  describe(`${name} conforms:`, () => {
    test("a synchronous RPC returns its result", async () => {
      const { probe } = await startTestPair({ GREET: async (name) => `hello ${name}` });
      expect(await probe.ADD(2, 3)).toBe(5);
      expect(await probe.GREET("caf\udce9")).toBe("hello caf\udce9");
    });

    test("send() starts the call immediately, and wait() returns its result", async () => {
      const started = Promise.withResolvers<number>();
      const { probe } = await startTestPair({
        WORK: (n) => {
          started.resolve(n);
          return n * 2;
        },
      });
      const ticket = probe.WORK.send(21);
      expect(await started.promise).toBe(21);
      expect([await ticket.wait(), await ticket.wait()]).toEqual([42, 42]);
    });

    test("handlers start in send order, for both RPCs and one-way messages", async () => {
      const received: number[] = [];
      const { probe } = await startTestPair({ NOTE: (n) => received.push(n), WORK: (n) => received.push(n) });
      const count = datagrams ? 30 : isSlowRun() ? 20_000 : 2000;
      await Promise.all(createRange(count).map((n) => (n % 3 === 0 ? probe.NOTE.message(n) : probe.WORK(n))));
      expect(received).toEqual(createRange(count));
    });

    test("a void procedure and an undeclared procedure 0 both get replies", async () => {
      const { app, address, probe } = await startTestPair({ TOUCH: () => {} });
      expect(await probe.TOUCH()).toBeUndefined();
      const procedures = { PING: { ...PROBE_V1.procedures.TOUCH, number: 0 } };
      expect(await app.client({ ...PROBE_V1, procedures }, address).PING()).toBeUndefined();
    });

    test("a fast handler's reply precedes that of an earlier slow handler", async () => {
      const gate = Promise.withResolvers<number>();
      const { probe } = await startTestPair({ WORK: () => gate.promise });
      const slow = probe.WORK(0);
      expect(await probe.ADD(1, 1)).toBe(2);
      gate.resolve(7);
      expect(await slow).toBe(7);
    });

    test("payloads around and far above the inline limit round-trip unchanged", async () => {
      const { probe } = await startTestPair();
      const sizes = [0, 1, 295, 296, 297, 301, 8000, ...(datagrams ? [] : [16_384, 131_073, 5_000_001])];
      const blobs = sizes.map((size) => randomBytes(size));
      const echoes = await Promise.all(blobs.map((blob) => probe.ECHO(blob)));
      expect(echoes.map((echo, index) => blobs[index].equals(echo))).toEqual(sizes.map(() => true));
    });

    testIfStream("a message may have more large buffers than ICS_MAX_OOL_BUFFERS", async () => {
      const { probe } = await startTestPair({ ECHO_ALL: (blobs) => blobs });
      const blobs = createRange(12).map((index) => randomBytes(20_000 + index));
      expect(Buffer.concat(await probe.ECHO_ALL(blobs)).equals(Buffer.concat(blobs))).toBe(true);
    });

    testIfStream(
      "a buffer may be mutated as soon as its message is accepted, or its handler has returned",
      async () => {
        const sums: number[] = [];
        const scratch = new Uint8Array(3_000_000);
        const { probe } = await startTestPair({
          STORE: (blob) => sums.push(blob[0] + blob[blob.length - 1]),
          ECHO: ([fill]) => scratch.fill(fill),
        });
        const buffer = new Uint8Array(3_000_000);
        for (const fill of createRange(6)) await probe.STORE.message(buffer.fill(fill));
        buffer.fill(99);
        const replies = await Promise.all(createRange(6).map((fill) => probe.ECHO(Uint8Array.of(fill))));
        expect(sums).toEqual([0, 2, 4, 6, 8, 10]);
        expect(replies.map((reply) => reply[0] + reply[reply.length - 1])).toEqual([0, 2, 4, 6, 8, 10]);
      },
    );

    test("each error reply has its code, and mayHaveRun is false", async () => {
      const { server, app, address, probe } = await startTestPair({ GREET: (name) => name });
      expect(await expectRpcError(probe.WORK(1))).toMatchObject({ code: "PROC_UNAVAIL", mayHaveRun: false });
      const side = app.client(SIDE_V4, address);
      expect(await expectRpcError(side.WORK(1))).toMatchObject({ code: "PROG_UNAVAIL", mayHaveRun: false });
      server.serve(SIDE_V2, {});
      server.serve(SIDE_V3, {});
      expect(await expectRpcError(side.WORK(1))).toMatchObject({ code: "PROG_MISMATCH", low: 2, high: 3 });
      const procedures = { ADD: { ...PROBE_V1.procedures.TOUCH, number: 1 } };
      const garbage = app.client({ ...PROBE_V1, procedures }, address).ADD();
      expect(await expectRpcError(garbage)).toMatchObject({ code: "GARBAGE_ARGS", mayHaveRun: false });
    });

    test("a handler's exception is a fault event, and its message is not sent to the client", async () => {
      const { server, probe } = await startTestPair({
        WORK: () => Promise.reject(new Error("the password is 1234")),
      });
      const fault = waitForEvent(server, "fault");
      const error = await expectRpcError(probe.WORK(1));
      expect(error).toMatchObject({ code: "SYSTEM_ERR", mayHaveRun: true });
      expect(error.message).not.toContain("1234");
      expect((await fault).error).toMatchObject({ message: "the password is 1234" });
    });

    test("an unencodable result is SYSTEM_ERR, and an undecodable result is GARBAGE_REPLY", async () => {
      const { server, app, address, probe } = await startTestPair({ WORK: () => 1.5, TOUCH: () => {} });
      const fault = waitForEvent(server, "fault");
      expect((await expectRpcError(probe.WORK(1))).code).toBe("SYSTEM_ERR");
      expect((await fault).error).toBeInstanceOf(XdrError);
      const procedures = { TOUCH: { ...PROBE_V1.procedures.WORK, number: 6 } };
      const error = await expectRpcError(app.client({ ...PROBE_V1, procedures }, address).TOUCH(1));
      expect(error).toMatchObject({ code: "GARBAGE_REPLY", cause: expect.any(XdrError) });
    });

    test("a late reply is discarded, and the link stays connected", async () => {
      const gate = Promise.withResolvers<number>();
      const { app, probe } = await startTestPair({ COMMIT: () => gate.promise });
      const downEvents: unknown[] = [];
      app.on("down", (event) => downEvents.push(event));
      await probe.ADD(0, 0);
      const error = await expectRpcError(probe.COMMIT(1, { timeoutMs: 30 }));
      expect(error.message).toMatch(
        /^PROBE_V1.COMMIT to .*: no reply in 30 ms \(TIMEOUT; it may have run\)$/,
      );
      gate.resolve(1);
      expect(await probe.ADD(20, 22)).toBe(42);
      expect(downEvents).toEqual([]);
    });

    test("an AUTH_SYS credential reaches the handler, which may reject it", async () => {
      const received: unknown[] = [];
      const { probe } = await startTestPair({
        WORK: (n, context) => {
          received.push(context.auth);
          if (!context.auth) context.refuseAuth();
          return n;
        },
      });
      const auth = { stamp: 7, machinename: "box", uid: 1000, gid: 100, gids: [4, 24] };
      expect(await probe.WORK(1, { auth })).toBe(1);
      expect(await expectRpcError(probe.WORK(2))).toMatchObject({ code: "AUTH_ERROR", authStatus: 5 });
      expect(received).toEqual([auth, undefined]);
    });

    test("a message over the size limit is rejected before it is sent", async () => {
      const { probe } = await startTestPair({}, {}, { limits: { maxMessageBytes: 1000 } });
      expect(await probe.ECHO(new Uint8Array(996))).toHaveLength(996);
      expect(await expectRpcError(probe.ECHO(new Uint8Array(997)))).toMatchObject({
        code: "TOO_LARGE",
        mayHaveRun: false,
      });
    });

    test("close() during a handler still delivers its reply", async () => {
      const started = Promise.withResolvers();
      const gate = Promise.withResolvers<number>();
      const handleWork = () => {
        started.resolve();
        return gate.promise;
      };
      const { server, app, probe } = await startTestPair(
        { WORK: handleWork },
        { limits: { drainMs: 30_000 } },
      );
      const call = probe.WORK(1);
      await started.promise;
      const closed = Promise.all([server.close(), app.close()]);
      expect((await expectRpcError(probe.ADD(1, 1))).code).toBe("CLOSED");
      setImmediate(gate.resolve, 9);
      expect(await call).toBe(9);
      await closed;
    });

    testIfStream(
      "accepted messages run after their sender closes, even if queued behind a slow handler",
      async () => {
        const received: number[] = [];
        const gate = Promise.withResolvers();
        const handleNote = async (n: number) => {
          await gate.promise;
          received.push(n);
        };
        const { app, probe } = await startTestPair(
          { NOTE: handleNote },
          { limits: { maxDaemons: 1 } },
          { limits: { drainMs: 30_000 } },
        );
        for (const n of createRange(2000)) await probe.NOTE.message(n);
        const closed = app.close();
        if (ics) await closed;
        gate.resolve();
        await waitUntil(() => received.length === 2000);
        expect(received).toEqual(createRange(2000));
      },
    );

    testIfStream("a throttled channel loses no message", async () => {
      const received: number[] = [];
      const handleNote = (n: number) => new Promise((resolve) => setImmediate(resolve, received.push(n)));
      const { probe } = await startTestPair(
        { NOTE: handleNote },
        { limits: { maxQueuedCalls: 16, maxDaemons: 2 } },
      );
      const messages = createRange(isSlowRun() ? 10_000 : 1000);
      for (const n of messages) await probe.NOTE.message(n);
      await probe.ADD(0, 0);
      expect(received).toEqual(messages);
    });

    testIfReconnecting(
      "a call to a stopped server fails as not run, and calls succeed after a restart",
      async () => {
        const { server, address, probe } = await startTestPair();
        await server.close();
        expect(await expectRpcError(probe.ADD(1, 2))).toMatchObject({ code: "NODE_DOWN", mayHaveRun: false });
        (await startNode({ ...options, listen: [address as string] })).serve(PROBE_V1, {
          ADD: (a, b) => a * b,
        });
        expect(await probe.ADD(3, 4)).toBe(12);
      },
    );

    testIfReconnecting(
      "a lost link fails its calls, aborts their handlers, and resends only idempotent calls",
      async () => {
        const signals: AbortSignal[] = [];
        const blockFirstAttempt = (n: number, { signal }: { signal: AbortSignal }) =>
          signals.push(signal) > 2 ? n : waitForAbort(signal).then(() => new Promise<number>(() => {}));
        const { app, probe } = await startTestPair({ WORK: blockFirstAttempt, READ: blockFirstAttempt });
        const [handleWork, read] = [expectRpcError(probe.WORK(1)), probe.READ(2)];
        await waitUntil(() => signals.length === 2);
        for (const remote of app.ics.client.remotes.all) remote.link.destroy("destroyed by the test");
        expect(await handleWork).toMatchObject({ code: "NODE_DOWN", mayHaveRun: true });
        expect(await read).toBe(2);
        expect((await waitForAbort(signals[0])).code).toBe("NODE_DOWN");
        expect(signals).toHaveLength(3);
      },
    );

    testIfIcs("cancelling a call aborts the handler's signal", async () => {
      const started = Promise.withResolvers<AbortSignal>();
      const { probe } = await startTestPair({
        WORK: (_n, { signal }) => {
          started.resolve(signal);
          return waitForAbort(signal).then(() => 0);
        },
      });
      const controller = new AbortController();
      const call = expectRpcError(probe.WORK(1, { signal: controller.signal }));
      const signal = await started.promise;
      controller.abort("abort reason");
      expect(await call).toMatchObject({ code: "CANCELLED", mayHaveRun: true, cause: "abort reason" });
      expect((await waitForAbort(signal)).code).toBe("CANCELLED");
    });

    testIfIcs("the context has the caller's number, priority and deadline", async () => {
      const received = Promise.withResolvers<object>();
      const handleWork = (n: number, { peer, priority, deadline = 0 }) => {
        received.resolve({
          id: peer.id,
          priority,
          seconds: Math.round((deadline - Date.now()) / 10_000) * 10,
        });
        return n;
      };
      const { probe } = await startTestPair({ WORK: handleWork }, {}, { id: 5 });
      await probe.WORK(1, { priority: 3, timeoutMs: 60_000 });
      expect(await received.promise).toEqual({ id: 5, priority: 3, seconds: 60 });
    });
  });
}
