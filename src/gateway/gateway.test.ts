import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import {
  createRange,
  expectRpcError,
  ICS_LOOPBACK,
  startNode,
  waitForAbort,
  waitForEvent,
  waitUntil,
} from "../testing/nodes.ts";
import { PROBE_V1, SIDE_V2, SIDE_V3, SIDE_V4 } from "../testing/probe.gen.ts";
import {
  CHAINS,
  connectRawSocket,
  dropConnections,
  encodeNotes,
  encodeRecord,
  ONC,
  startChain,
} from "./testing/chain.ts";

const { ADD, WORK } = PROBE_V1.procedures;

describe.each([
  ...CHAINS,
  ["ICS to ICS", [ICS_LOOPBACK, ICS_LOOPBACK]],
  ["ICS to ONC RPC", [ICS_LOOPBACK, ONC]],
])("%s", (_, chain) => {
  test.each([
    ["any program", undefined],
    ["a known service", PROBE_V1],
  ])("preserves the credentials and order of %s", async (_, service) => {
    const receivedCalls = [];
    const recordCall = (n, { auth }) => receivedCalls.push([n, auth]);
    const { probe } = await startChain(chain, { NOTE: recordCall, WORK: recordCall }, { service });
    const auth = { stamp: 7, machinename: "box", uid: 1000, gid: 100, gids: [4, 27] };
    const calls = createRange(3000).map((n) => [n, n % 2 ? auth : undefined]);
    await Promise.all(calls.map(([n, auth]) => (n % 3 === 2 ? probe.WORK : probe.NOTE.message)(n, { auth })));
    expect(receivedCalls).toEqual(calls);
  });

  test("relays error replies with their details", async () => {
    const { server, app, address, probe } = await startChain(chain, {
      WORK: (_, context) => context.refuseAuth(5),
      TOUCH: () => Promise.reject(new Error("broken")),
    });
    server.on("fault", () => {});
    const side = app.client(SIDE_V4, address);
    expect(await expectRpcError(side.WORK(1))).toMatchObject({ code: "PROG_UNAVAIL" });
    for (const version of [SIDE_V2, SIDE_V3]) server.serve(version, {});
    expect(await expectRpcError(side.WORK(1))).toMatchObject({ code: "PROG_MISMATCH", low: 2, high: 3 });
    expect(await expectRpcError(probe.READ(1))).toMatchObject({ code: "PROC_UNAVAIL", mayHaveRun: false });
    expect(await expectRpcError(probe.WORK(1))).toMatchObject({ code: "AUTH_ERROR", authStatus: 5 });
    expect(await expectRpcError(probe.TOUCH())).toMatchObject({ code: "SYSTEM_ERR", mayHaveRun: true });
    expect(await probe.ADD(2, 3)).toBe(5);
  });
});

describe("from ICS to ICS", () => {
  test("priorities are preserved", async () => {
    const { probe } = await startChain([ICS_LOOPBACK, ICS_LOOPBACK], { WORK: (_, { priority }) => priority });
    expect(await Promise.all(createRange(5).map((priority) => probe.WORK(0, { priority })))).toEqual(
      createRange(5),
    );
  });

  test("the deadline, named signals and cancellation reach the handler", async () => {
    const [signalReceived, stopped, controller] = [
      Promise.withResolvers(),
      Promise.withResolvers(),
      new AbortController(),
    ];
    const { probe } = await startChain([ICS_LOOPBACK, ICS_LOOPBACK], {
      WORK: async (_, context) => {
        context.onSignal((name) =>
          signalReceived.resolve({ name, remainingMs: context.deadline - Date.now() }),
        );
        stopped.resolve(await waitForAbort(context.signal));
        return 0;
      },
    });
    const ticket = probe.WORK.send(0, { timeoutMs: 600_000, signal: controller.signal });
    ticket.signal("SIGSTOP");
    const { name, remainingMs } = await signalReceived.promise;
    expect([name, Math.round(remainingMs / 100_000)]).toEqual(["SIGSTOP", 6]);
    controller.abort();
    expect(await stopped.promise).toMatchObject({ code: "CANCELLED" });
  });
});

describe.each(CHAINS)("batched calls from %s", (_, chain) => {
  test("get a closed connection and no reply when the server disconnects", async () => {
    const started = Promise.withResolvers();
    const handleWork = () => new Promise(() => started.resolve());
    const { server, address } = await startChain(chain, { WORK: handleWork, NOTE: () => {} });
    const { socket, received, closed } = await connectRawSocket(address);
    socket.write(Buffer.concat([encodeNotes(10), encodeRecord(10, WORK, [0])]));
    await started.promise;
    dropConnections(server);
    await closed;
    expect(received).toEqual([]);
  });
});

describe("at limits.maxRelayedCalls", () => {
  const limits = { maxRelayedCalls: 16 };

  test.each([...CHAINS, ["ICS to ICS", [ICS_LOOPBACK, ICS_LOOPBACK]]])(
    "every call from %s is answered",
    async (_, chain) => {
      let [runningCount, peakCount] = [0, 0];
      const handleWork = async (n) => {
        peakCount = Math.max(peakCount, ++runningCount);
        await sleep(1);
        runningCount--;
        return n;
      };
      const { gateways, probe } = await startChain(chain, { WORK: handleWork }, { limits });
      expect(await Promise.all(createRange(1000).map((n) => probe.WORK(n)))).toEqual(createRange(1000));
      expect(peakCount).toBeLessThanOrEqual(16);
      expect(gateways[0].ics.relayedCallCount).toBe(0);
    },
  );

  test("batched calls of a procedure that has been answered are evicted after limits.timeoutMs", async () => {
    const handleWork = (n) => (n < 0 ? n : new Promise(() => {}));
    const options = { limits: { ...limits, timeoutMs: 100 } };
    const { address, probe } = await startChain([ONC, ONC], { WORK: handleWork }, options);
    await probe.WORK(-1);
    const { socket, received } = await connectRawSocket(address);
    socket.write(
      Buffer.concat([
        ...createRange(20).map((n) => encodeRecord(n, WORK, [n])),
        encodeRecord(99, ADD, [2, 3]),
      ]),
    );
    await once(socket, "data");
    expect(received[0].readUInt32BE(4)).toBe(99);
  });

  test("calls above priority 0 have headroom, and get BUSY beyond it", async () => {
    const finish = Promise.withResolvers();
    const { gateways, probe } = await startChain(
      [ICS_LOOPBACK, ICS_LOOPBACK],
      { WORK: () => finish.promise },
      { limits },
    );
    const calls = createRange(30).map((n) => probe.WORK(n));
    await waitUntil(() => gateways[0].ics.relayedCallCount === 16);
    calls.push(...createRange(4).map((n) => probe.WORK(n, { priority: 1 })));
    const failure = await expectRpcError(probe.ADD(2, 3, { priority: 1 }));
    expect(failure).toMatchObject({ code: "BUSY", mayHaveRun: false });
    expect(await probe.ADD(2, 3, { priority: 2 })).toBe(5);
    finish.resolve(7);
    expect(await Promise.all(calls)).toEqual(Array(34).fill(7));
  });

  test("a stalled target does not block calls to another", async () => {
    const finish = Promise.withResolvers();
    const options = { limits, service: PROBE_V1 };
    const { gateways, address, probe } = await startChain(
      [ICS_LOOPBACK, ICS_LOOPBACK],
      { WORK: () => finish.promise },
      options,
    );
    const other = await startNode({ listen: [ICS_LOOPBACK] });
    other.serve(SIDE_V2, { WORK: (n) => n });
    gateways[0].forward(SIDE_V2, other.addresses[0]);
    const calls = createRange(30).map((n) => probe.WORK(n));
    await waitUntil(() => gateways[0].ics.relayedCallCount === 16);
    expect(await (await startNode()).client(SIDE_V2, address).WORK(3)).toBe(3);
    finish.resolve(7);
    await Promise.all(calls);
  });
});

describe("after one-way messages are lost", () => {
  async function startChainWithUnconfirmedMessage(chain, handlers = {}) {
    const noteReceived = Promise.withResolvers();
    const started = await startChain(
      chain,
      { NOTE: () => noteReceived.resolve(), ...handlers },
      { service: PROBE_V1 },
    );
    const lost = waitForEvent(started.gateways.at(-1), "lost");
    await started.probe.NOTE.message(1);
    await noteReceived.promise;
    const loseMessages = () => {
      dropConnections(started.server);
      return lost;
    };
    started.app.on("lost", () => {});
    return { ...started, loseMessages };
  }

  test("the sender's next call fails, and no other call does", async () => {
    const { probe, address, loseMessages } = await startChainWithUnconfirmedMessage([ICS_LOOPBACK, ONC]);
    await loseMessages();
    expect(
      await (await startNode())
        .client(PROBE_V1, address)
        .WORK(1)
        .catch((error) => error.code),
    ).toBe("PROC_UNAVAIL");
    expect(await expectRpcError(probe.TOUCH())).toMatchObject({ code: "NODE_DOWN", mayHaveRun: false });
    expect(await probe.ADD(2, 3)).toBe(5);
  });

  test("the sender's calls to another target succeed", async () => {
    const { app, address, gateways, probe, loseMessages } = await startChainWithUnconfirmedMessage([
      ICS_LOOPBACK,
      ONC,
    ]);
    const other = await startNode({ listen: [ONC] });
    const received = Promise.withResolvers();
    const service = { ...PROBE_V1, name: "OTHER_V1", program: PROBE_V1.program + 100 };
    other.serve(service, { NOTE: () => received.resolve(), WORK: (n) => n });
    gateways[0].forward(service, other.addresses[0]);
    const client = app.client(service, address);
    await client.NOTE.message(1);
    await received.promise;
    await loseMessages();
    expect(await client.WORK(3)).toBe(3);
    expect(await expectRpcError(probe.TOUCH())).toMatchObject({ code: "NODE_DOWN" });
  });

  test("only the senders whose messages were sent to the failed group member fail", async () => {
    const receivers = [];
    const servers = await Promise.all(createRange(2).map(() => startNode({ listen: [ONC] })));
    for (const server of servers) {
      server.serve(PROBE_V1, { NOTE: () => void receivers.push(server), WORK: (n) => n });
    }
    const gateway = await startNode({ listen: [ICS_LOOPBACK] });
    gateway.forward(
      PROBE_V1,
      servers.flatMap((server) => server.addresses),
    );
    const clients = [];
    while (new Set(receivers).size < 2) {
      clients.push((await startNode()).client(PROBE_V1, gateway.addresses[0]));
      await clients.at(-1).NOTE.message(clients.length - 1);
      await waitUntil(() => receivers.length === clients.length);
    }
    const lost = waitForEvent(gateway, "lost");
    dropConnections(receivers[0]);
    await lost;
    expect(await clients.at(-1).WORK(3)).toBe(3);
    expect(await expectRpcError(clients[0].WORK(3))).toMatchObject({ code: "NODE_DOWN" });
  });

  test("a sender that closes its idle link gets a 'lost' event", async () => {
    const { app, loseMessages } = await startChainWithUnconfirmedMessage([ONC, ONC]);
    await loseMessages();
    const lost = waitForEvent(app, "lost");
    app.ics.client.remotes.all[0].link.closeIdle("idle");
    expect(await lost).toMatchObject({ messages: 1 });
  });

  test("an in-flight call fails, even if the gateway could retry it", async () => {
    const started = Promise.withResolvers();
    let readCount = 0;
    const handleRead = (n) => (readCount++ > 0 ? n : new Promise(() => started.resolve()));
    const { app, address, loseMessages } = await startChainWithUnconfirmedMessage([ICS_LOOPBACK, ONC], {
      READ: handleRead,
    });
    // Disable client retries, like a legacy ONC RPC client.
    const procedures = { READ: { ...PROBE_V1.procedures.READ, idempotent: false } };
    const failure = expectRpcError(app.client({ ...PROBE_V1, procedures }, address).READ(1));
    await started.promise;
    await loseMessages();
    expect(await failure).toMatchObject({ code: "NODE_DOWN", mayHaveRun: true });
  });

  test("the sender's next call fails, even if another client of its gateway calls first", async () => {
    const { probe, address, loseMessages } = await startChainWithUnconfirmedMessage([ONC, ICS_LOOPBACK, ONC]);
    await loseMessages();
    await Promise.allSettled([(await startNode()).client(PROBE_V1, address).ADD(1, 1)]);
    expect(await expectRpcError(probe.ADD(2, 3))).toMatchObject({ code: "SYSTEM_ERR" });
  });
});
