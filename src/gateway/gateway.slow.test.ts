import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { describe, expect, test } from "vitest";
import { ics_default_chan } from "../ics/common/channels.ts";
import { createRange, ICS_LOOPBACK, waitUntil } from "../testing/nodes.ts";
import { PROBE_V1 } from "../testing/probe.gen.ts";
import { CHAINS, connectRawSocket, encodeNotes, encodeRecord, ONC, startChain } from "./testing/chain.ts";

const MiB = 2 ** 20;
const { ADD, STORE } = PROBE_V1.procedures;

const getPendingCount = (node) => node.stats().client.callsPending;
const getSentCount = (node) => node.stats().client.rpcsSent + node.stats().client.messagesSent;
const getRunningCount = (node) => node.stats().channels.reduce((sum, channel) => sum + channel.running, 0);

function getLiveBytes() {
  setFlagsFromString("--expose-gc");
  runInNewContext("gc(); gc()");
  const { heapUsed, arrayBuffers } = process.memoryUsage();
  return heapUsed + arrayBuffers;
}

describe("from ICS to ICS", () => {
  test("close() waits for a slow call, which cannot be a batched one", async () => {
    const started = Promise.withResolvers();
    const handleWork = (n) => {
      started.resolve();
      return sleep(2500, n);
    };
    const { gateways, probe } = await startChain(
      [ICS_LOOPBACK, ICS_LOOPBACK],
      { WORK: handleWork },
      { limits: { drainMs: 30_000 } },
    );
    const result = probe.WORK(7);
    await started.promise;
    expect(await Promise.all([result, gateways[0].close()])).toEqual([7, undefined]);
  });
});

describe.each(CHAINS)("batched calls from %s", (_, chain) => {
  test("get back-pressure from a stalled server, with bounded memory", async () => {
    let storedCount = 0;
    const limits = { maxDaemons: 64, maxQueuedBytes: MiB };
    const { server, address } = await startChain(chain, { STORE: () => void storedCount++ }, { limits });
    server.throttle(ics_default_chan);
    const { socket } = await connectRawSocket(address);
    const [call, total, before] = [encodeRecord(1, STORE, [16_384], 16_384), 8192, getLiveBytes()];
    let writtenCount = 0;
    const writing = (async () => {
      for (; writtenCount < total; writtenCount++) if (!socket.write(call)) await once(socket, "drain");
    })();
    for (let last = -1; writtenCount !== last; await sleep(200)) last = writtenCount;
    expect(writtenCount).toBeLessThan(total);
    expect(getLiveBytes() - before).toBeLessThan(32 * MiB);
    server.resume(ics_default_chan);
    await writing;
    await waitUntil(() => storedCount === total);
    expect(getLiveBytes() - before).toBeLessThan(48 * MiB);
  });

  test("occupy no daemon, stay within maxRelayedCalls, get no reply, and do not evict a slow RPC", async () => {
    const [started, finish] = [Promise.withResolvers(), Promise.withResolvers()];
    let noteCount = 0;
    const handleWork = () => {
      started.resolve();
      return finish.promise;
    };
    const limits = { maxRelayedCalls: 100, maxDaemons: 2 };
    const { gateways, address, probe } = await startChain(
      chain,
      { WORK: handleWork, NOTE: () => void noteCount++ },
      { limits },
    );
    const slow = probe.WORK(0);
    await started.promise;
    const { socket, received } = await connectRawSocket(address);
    socket.write(Buffer.concat([encodeNotes(10_000), encodeRecord(777_777, ADD, [2, 3])]));
    await once(socket, "data");
    expect([noteCount, received[0].length, received[0].readUInt32BE(4)]).toEqual([10_000, 32, 777_777]);
    for (const gateway of gateways) {
      expect(getRunningCount(gateway)).toBe(0);
      expect(getPendingCount(gateway)).toBeLessThanOrEqual(100);
      expect(gateway.ics.relayedCallCount).toBeLessThanOrEqual(100);
    }
    finish.resolve(42);
    expect(await slow).toBe(42);
  });

  test("run after their client disconnects, and then release their pending entries and the socket", async () => {
    const receivedCalls = [];
    const { server, gateways, address } = await startChain(chain, {
      NOTE: (n) => void receivedCalls.push(n),
    });
    server.throttle(ics_default_chan);
    const { socket, received, closed } = await connectRawSocket(address);
    socket.end(encodeNotes(10_000));
    await once(socket, "finish");
    server.resume(ics_default_chan);
    await closed;
    await waitUntil(
      () => receivedCalls.length === 10_000 && gateways.every((gateway) => getPendingCount(gateway) === 0),
    );
    expect([receivedCalls, received]).toEqual([createRange(10_000), []]);
    await waitUntil(() => gateways[0].ics.server.receiveQueues.size === 0);
  });

  test("do not block close(), and all run even if the server reads slowly", async () => {
    let storedCount = 0;
    const limits = { drainMs: 600_000 };
    const handlers = { STORE: () => void storedCount++ };
    const { server, gateways, address, probe } = await startChain(chain, handlers, { limits });
    const [gateway, next = server] = gateways;
    const setPaused = (isPaused) => {
      for (const { source } of next.ics.server.receiveQueues) source.connection.setPaused(isPaused);
    };
    await probe.ADD(0, 0);
    setPaused(true);
    const { socket } = await connectRawSocket(address);
    // The last call exceeds the socket buffers, so the gateway still has unwritten bytes when that call times out.
    socket.write(
      Buffer.concat([
        ...createRange(9).map((n) => encodeRecord(n, STORE, [0])),
        encodeRecord(9, STORE, [16 * MiB], 16 * MiB),
      ]),
    );
    await waitUntil(() => getSentCount(gateway) === 11);
    const closing = gateway.close();
    await waitUntil(() => getPendingCount(gateway) <= 1);
    await Promise.race([closing, sleep(1000)]);
    setPaused(false);
    await closing;
    expect(storedCount).toBe(10);
  });
});

describe("at limits.maxRelayedCalls", () => {
  const limits = { maxRelayedCalls: 16 };

  test("slow calls of a procedure that has been answered are not evicted", async () => {
    const handleWork = (n) => (n < 0 ? n : sleep(n < 16 ? 1400 : 0, n));
    const { probe } = await startChain([ONC, ONC], { WORK: handleWork }, { limits });
    await probe.WORK(-1);
    expect(await Promise.all(createRange(40).map((n) => probe.WORK(n, { timeoutMs: 4000 })))).toEqual(
      createRange(40),
    );
  });

  test("evicted calls are not retained", async () => {
    const options = { limits: { maxRelayedCalls: 1000 } };
    const { address } = await startChain([ONC, ONC], { NOTE: () => {} }, options);
    const { socket } = await connectRawSocket(address);
    const bytes = Buffer.concat([encodeNotes(30_000), encodeRecord(777_777, ADD, [2, 3])]);
    const before = getLiveBytes();
    socket.write(bytes);
    await once(socket, "data");
    expect(getLiveBytes() - before).toBeLessThan(16 * MiB);
  });
});
