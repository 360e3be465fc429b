import { AsyncLocalStorage } from "node:async_hooks";
import { X509Certificate } from "node:crypto";
import { duplexPair } from "node:stream";
import { describe, expect, test } from "vitest";
import type { CallerConnection, RpcError } from "../index.ts";
import {
  createRange,
  expectRpcError,
  startNode,
  startPair,
  waitForEvent,
  waitUntil,
} from "../testing/nodes.ts";
import { PROBE_V1, SIDE_V2, SIDE_V3 } from "../testing/probe.gen.ts";
import {
  ADD,
  createCall,
  createSuccessReply,
  startTcpServer,
  TCP,
  UDP,
} from "../transport/onc/testing/wire.ts";
import { createCredentials } from "../transport/onc/tls/testing/credentials.ts";
import { SCHEMES, startCallbackPair } from "./testing/callback-pair.ts";

describe.each(SCHEMES)("callbacks on %s", (scheme) => {
  test("calls nest in both directions on one connection", async () => {
    const createHandlers = (side) => ({
      WORK: async (depth, { connection }) =>
        depth === 0 ? 0 : 1 + (await pair[side].client(PROBE_V1, connection).WORK(depth - 1)),
    });
    const pair = await startCallbackPair(
      scheme,
      { handlers: createHandlers("server") },
      { handlers: createHandlers("app") },
    );
    expect(await Promise.all([pair.forward.WORK(9), pair.reverse.WORK(8)])).toEqual([9, 8]);
  });

  test("the server reaches only the listed services", async () => {
    const { server, app, connection } = await startCallbackPair(scheme);
    app.serve(SIDE_V2, { WORK: () => expect.unreachable() });
    const error = await expectRpcError(server.client(SIDE_V2, connection).WORK(1));
    expect(error).toMatchObject({ code: "PROG_UNAVAIL", mayHaveRun: false });
  });

  test("the client's close() lets a running callback reply, and later callbacks fail", async () => {
    const gate = Promise.withResolvers<number>();
    const started = Promise.withResolvers<void>();
    const WORK = () => {
      started.resolve();
      return gate.promise;
    };
    const { server, app, connection, reverse } = await startCallbackPair(scheme, {}, { handlers: { WORK } });
    const result = reverse.WORK(0);
    await started.promise;
    const closed = app.close();
    setTimeout(gate.resolve, 20, 7);
    expect(await result).toBe(7);
    await Promise.all([closed, connection.closed]);
    for (const client of [reverse, server.client(PROBE_V1, connection)])
      expect(await expectRpcError(client.ADD(1, 2))).toMatchObject({ code: "NODE_DOWN", mayHaveRun: false });
    expect(server.ics.client.remotes.all).toEqual([]);
  });

  test.each([["server"], ["app"], ["server", "app"]].map((names) => [names]))(
    "every one-way message runs when %j close",
    async (names) => {
      const received: number[][] = [[], []];
      const [serverSide, appSide] = received.map((list) => ({
        handlers: { NOTE: (n) => void list.push(n) },
      }));
      const pair = await startCallbackPair(scheme, serverSide, appSide);
      const reporters: string[] = [];
      for (const name of ["server", "app"]) pair[name].on("lost", () => reporters.push(name));
      await Promise.all(createRange(500).flatMap((n) => [pair.forward.NOTE(n), pair.reverse.NOTE(n)]));
      await Promise.all(names.map((name) => pair[name].close()));
      expect(received.map(String)).toEqual([createRange(500), createRange(500)].map(String));
      // The side that closes first gets a confirmation. The other cannot know whether its last messages ran.
      expect(names.some((name) => !reporters.includes(name))).toBe(true);
    },
  );
});

test("a closing server's handler can call another, idle client", async () => {
  const started = Promise.withResolvers<void>();
  const WORK = async () => {
    started.resolve();
    await new Promise((resolve) => setTimeout(resolve, 50));
    return reverse.ADD(2, 3);
  };
  const { server, target, reverse } = await startCallbackPair("tcp", { handlers: { WORK } });
  const result = (await startNode()).client(PROBE_V1, target).WORK(0);
  await started.promise;
  await server.close();
  expect(await result).toBe(5);
});

test("an unlisted version fails with the listed versions", async () => {
  const { server, app, address } = await startPair(
    {
      WORK: async (_n, { connection }) =>
        (await expectRpcError(server.client(SIDE_V3, connection).WORK(1))).high,
    },
    TCP,
  );
  for (const service of [SIDE_V2, SIDE_V3]) app.serve(service, { WORK: (n) => n });
  expect(await app.client(PROBE_V1, address, { callbacks: [SIDE_V2] }).WORK(0)).toBe(2);
});

test("only clients with the same callbacks share a connection", async () => {
  const connections = [];
  const { server, app, address, probe } = await startPair(
    { TOUCH: ({ connection }) => void connections.push(connection) },
    TCP,
  );
  app.serve(SIDE_V2, { WORK: (n) => n });
  await app.client(PROBE_V1, address, { callbacks: [SIDE_V2, SIDE_V3] }).TOUCH();
  await app.client(PROBE_V1, address, { callbacks: [SIDE_V3, SIDE_V2] }).TOUCH();
  await probe.TOUCH();
  expect(connections[1]).toBe(connections[0]);
  expect(await server.client(SIDE_V2, connections[0]).WORK(4)).toBe(4);
  expect((await expectRpcError(server.client(SIDE_V2, connections[2]).WORK(4))).code).toBe("PROG_UNAVAIL");
});

test("a callback with the xid of a pending call is answered, also after a reconnection", async () => {
  const { app, address, accept } = await startTcpServer();
  app.serve(PROBE_V1, { ADD: (a, b) => a + b });
  const probe = app.client(PROBE_V1, address, { callbacks: [PROBE_V1] });
  for (const round of [1, 2]) {
    const result = probe.WORK(0);
    const peer = await accept();
    const [xid] = await peer.readWords();
    peer.send(createCall(xid, ADD, [round, 10]));
    expect(await peer.readWords()).toEqual(createSuccessReply(xid, round + 10));
    peer.send(createSuccessReply(xid, 99));
    expect(await result).toBe(99);
    peer.socket.destroy();
    await waitForEvent(app, "down");
  }
});

test("a callback's handler sees no AsyncLocalStorage store of either side", async () => {
  const storage = new AsyncLocalStorage();
  const handlers = { WORK: () => (storage.getStore() === undefined ? 1 : 0) };
  const { reverse } = await storage.run("connect", () => startCallbackPair("stream", {}, { handlers }));
  expect(await storage.run("call", () => reverse.WORK(0))).toBe(1);
});

test("a callback's context has the server's address and certificate", async () => {
  const peers = [];
  const handlers = { TOUCH: ({ peer }) => void peers.push(peer) };
  const { reverse, target } = await startCallbackPair("tls", {}, { handlers });
  await reverse.TOUCH();
  expect([peers[0].address, peers[0].certificate.subject]).toEqual([target, "CN=node"]);
});

test("an oversized callback or result fails only its own call", async () => {
  const limits = { maxMessageBytes: 1000 };
  const handlers = { ECHO_ALL: () => [new Uint8Array(5000)] };
  const { app, forward, reverse } = await startCallbackPair("tcp", { handlers }, { limits });
  app.on("fault", () => {});
  expect((await expectRpcError(reverse.ECHO(new Uint8Array(5000)))).code).toBe("SYSTEM_ERR");
  expect((await expectRpcError(forward.ECHO_ALL([]))).code).toBe("TOO_LARGE");
  expect(await Promise.all([forward.ADD(1, 2), reverse.ADD(3, 4)])).toEqual([3, 7]);
});

test("a connection with callbacks is not closed for being idle", async () => {
  const { app, reverse } = await startCallbackPair("tcp", {}, { limits: { maxIdleLinks: 1 } });
  const closed = waitForEvent(app, "down");
  const addresses = [];
  for (const _ of createRange(2)) {
    addresses.push((await startPair({}, TCP)).address);
    await app.client(PROBE_V1, addresses.at(-1)).ADD(1, 2);
  }
  expect((await closed).peer.address).toBe(addresses[0]);
  expect(await reverse.ADD(1, 2)).toBe(3);
});

test("a client's disconnection loses none of the messages that it has confirmed", async () => {
  const { server, app, connection, reverse } = await startCallbackPair(
    "tcp",
    {},
    { handlers: { NOTE() {} } },
  );
  const losses: unknown[] = [];
  server.on("lost", (loss) => losses.push(loss));
  await reverse.NOTE(1);
  await waitUntil(() => server.ics.client.remotes.all[0].link.unconfirmedCount === 0);
  await Promise.all([app.close(), connection.closed]);
  expect(losses).toEqual([]);
});

test.each(["before", "during", "after"])(
  "accept() shares a stream %s the first call on it",
  async (order) => {
    const streams = duplexPair();
    const nodes = [await startNode(), await startNode()];
    for (const [index, node] of nodes.entries()) node.serve(PROBE_V1, { WORK: (n) => n + index });
    nodes[1].accept(streams[1]);
    if (order === "before") nodes[0].accept(streams[0]);
    const result = nodes[0].client(PROBE_V1, streams[0]).WORK(10);
    if (order === "during") nodes[0].accept(streams[0]);
    expect(await result).toBe(11);
    if (order === "after") nodes[0].accept(streams[0]);
    expect(await nodes[1].client(PROBE_V1, streams[1]).WORK(20)).toBe(20);
    expect(() => nodes[0].accept(streams[0])).toThrow("already served");
  },
);

test("context.peer is the peer that was passed to accept()", async () => {
  const peers = [];
  const { server, app } = await startPair({ TOUCH: ({ peer }) => void peers.push(peer) }, TCP);
  const peer = { address: "ssh://build", certificate: new X509Certificate(createCredentials().cert) };
  const streams = duplexPair();
  for (const invalid of [{}, "a", { ...peer, incarnation: "1" }, { ...peer, certificate: "PEM" }])
    expect(() => server.accept(streams[0], { peer: invalid })).toThrow(TypeError);
  server.accept(streams[0], { peer });
  await app.client(PROBE_V1, streams[1]).TOUCH();
  expect(peers).toEqual([peer]);
});

test.each([
  ["udp://127.0.0.1:1", {}, "requires one tcp://"],
  ["ics://127.0.0.1:1", {}, "requires one tcp://"],
  [["tcp://127.0.0.1:1"], {}, "requires one tcp://"],
  ["tcp://127.0.0.1:1", { callbacks: SIDE_V2 }, "'callbacks' must be an array"],
  ["tcp://127.0.0.1:1", { callbacks: [7] }, "expected a version"],
  ["tcp://127.0.0.1:1", { auth: { gss: { service: "a@b" } } }, "mutually exclusive"],
])("client() rejects callbacks with %j and %o", async (target, options, message) => {
  const node = await startNode();
  expect(() => node.client(PROBE_V1, target, { callbacks: [SIDE_V2], ...options })).toThrow(message);
});

test("a call with auth.gss is not sent in either direction", async () => {
  const { forward, reverse } = await startCallbackPair("tcp");
  for (const client of [forward, reverse]) {
    const error = await expectRpcError(client.ADD(1, 2, { auth: { gss: { service: "a@b" } } }));
    expect(error).toMatchObject({ code: "AUTH_ERROR", mayHaveRun: false });
    expect(error.reason).toContain("both directions");
  }
});

test.each([UDP, {}])("context.connection is undefined with %j", async (options) => {
  const { server, probe } = await startPair(
    { WORK: (_n, { connection }) => Number(connection === undefined) },
    options,
  );
  expect(await probe.WORK(0)).toBe(1);
  expect(() => server.client(PROBE_V1, undefined)).toThrow("context.connection is defined only");
});

test("a connection is not a target for another node", async () => {
  const { app, connection } = await startCallbackPair("tcp");
  expect(() => app.client(PROBE_V1, connection)).toThrow("another node");
});

test.each(["tls", "stream"] as const)(
  "the events of a callback over %s have the connection's peer",
  async (scheme) => {
    const { server, app, connection, reverse } = await startCallbackPair(scheme);
    const events = Promise.all([waitForEvent(server, "call"), waitForEvent(server, "down")]);
    await reverse.ADD(1, 2);
    await app.close();
    for (const { peer } of await events) expect(peer).toBe(connection.peer);
  },
);

test("the error of a call on an accepted stream names the peer that was passed to accept()", async () => {
  const [server, app] = [await startNode(), await startNode()];
  const streams = duplexPair();
  server.accept(streams[0], { peer: { address: "ssh://build" } });
  app.accept(streams[1]);
  await expect(server.client(PROBE_V1, streams[0]).ADD(1, 2)).rejects.toThrow("ADD to ssh://build:");
});

test("calls to a callback's context.connection are not sent on the client's next connection", async () => {
  const { promise, resolve } = Promise.withResolvers<CallerConnection>();
  const { server, app, target, forward, reverse } = await startCallbackPair(
    "unix",
    {},
    { handlers: { TOUCH: (context) => resolve(context.connection as CallerConnection) } },
  );
  await reverse.TOUCH();
  const connection = await promise;
  const bound = app.client(PROBE_V1, connection);
  expect(await bound.ADD(1, 2)).toBe(3);
  // The `down` event precedes `connection.closed`, so this call is queued for the next connection.
  const queued = new Promise<RpcError>((resolveError) =>
    app.once("down", () => resolveError(expectRpcError(bound.ADD(1, 2)))),
  );
  await server.close();
  const successor = await startNode({ listen: [target as string] });
  successor.serve(PROBE_V1, { ADD: (a, b) => a * b });
  await connection.closed;
  expect(await forward.ADD(2, 3)).toBe(6);
  for (const error of [await queued, await expectRpcError(bound.ADD(1, 2))])
    expect(error).toMatchObject({
      code: "NODE_DOWN",
      mayHaveRun: false,
      reason: "the connection has closed",
    });
});
