import { once } from "node:events";
import { connect, createServer, type Socket } from "node:net";
import { setImmediate as nextTurn } from "node:timers/promises";
import * as tls from "node:tls";
import * as fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { describeWith } from "../../../interop-tests/testing/peers.ts";
import { createNode, type NodeOptions } from "../../index.ts";
import { createAuthority, OPENSSL } from "../../testing/authority.ts";
import { expectRpcError, startNode, startPair, waitForEvent } from "../../testing/nodes.ts";
import { PROBE_V1 } from "../../testing/probe.gen.ts";

const secret = "a secret of enough bytes";
const [next, previous, unknown] = ["next", "previous", "unknown"].map((name) => `${name}: ${secret}`);
const PSK_OPTIONS = { ciphers: "TLS_AES_128_GCM_SHA256", minVersion: "TLSv1.3" } as const;

function getPort(address: string) {
  return Number(new URL(address).port);
}

/** Expects a call to fail, and both nodes to report the handshake. Returns the two causes. */
async function getRejectionCauses(serverOptions: NodeOptions, appOptions: NodeOptions) {
  const { server, app, address, probe } = await startPair({}, serverOptions, appOptions);
  const faults = Promise.all([server, app].map((node) => waitForEvent(node, "fault")));
  const error = await expectRpcError(probe.ADD(1, 1));
  const [serverFault, appFault] = await faults;
  expect(error).toMatchObject({ code: "NODE_DOWN", mayHaveRun: false, reason: appFault.error });
  expect(serverFault.subject).toMatch(/^handshake from ics:\/\/127\.0\.0\.1:\d+$/);
  expect(appFault.subject).toBe(`handshake to ${address}`);
  return { server: serverFault.error, app: appFault.error };
}

/** Connects as the release 157f03f does. */
function connectWithSecret(address: string, key: string, session?: Buffer) {
  const pskCallback = () => ({ psk: Buffer.from(key), identity: "ics" });
  const endpoint = { host: "127.0.0.1", port: getPort(address) };
  const socket = tls.connect({ ...PSK_OPTIONS, ...endpoint, session, pskCallback, checkServerIdentity() {} });
  onTestFinished(() => void socket.destroy());
  return socket;
}

async function listenOnLoopback(server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  return `ics://127.0.0.1:${server.address().port}`;
}

test("a listener binds loopback by default, and elsewhere needs a secret, certificates or 'insecure'", async () => {
  expect((await startNode({ listen: ["ics://:0"] })).addresses[0]).toMatch(/^ics:\/\/127\.0\.0\.1:/);
  await expect(createNode({ listen: ["ics://0.0.0.0:0"] })).rejects.toThrow(/'secret', 'tls'.*'insecure'/);
  await expect(createNode({ secret: "short" })).rejects.toThrow(/expected 16/);
});

test("nodes with the same secret connect, ignoring a BOM and trailing whitespace", async () => {
  const { probe } = await startPair({}, { secret }, { secret: Buffer.from(`\ufeff${secret}\r\n`) });
  const blob = Buffer.alloc(3_000_000, "abcdefg");
  expect(blob.equals(await probe.ECHO(blob))).toBe(true);
});

test.for([
  [{ secret }, { secret: unknown }, /wrong secret/],
  [{ secret: [next, previous] }, { secret: [unknown, next] }, /wrong secret/],
  [{ secret }, {}, /same security options/],
  [{ secret: [next, previous] }, {}, /same security options/],
  [{}, { secret }, /same security options/],
])(
  "both ends report the handshake of a server with %j and a client with %j",
  async ([server, app, cause]) => {
    expect(await getRejectionCauses(server, app)).toEqual({
      server: expect.stringMatching(cause),
      app: expect.stringMatching(cause),
    });
  },
);

test("a listener accepts each of its secrets under the PSK identity 'ics'", async () => {
  const { address } = await startPair({}, { secret: [next, secret, previous] });
  for (const key of [next, secret, previous]) {
    await once(connectWithSecret(address, key), "secureConnect");
    expect(await (await startNode({ secret: key })).client(PROBE_V1, address).ADD(2, 3)).toBe(5);
  }
});

test("a client connects with its first secret, under the PSK identity 'ics'", async () => {
  const pskCallback = (_socket, identity) => (identity === "ics" ? Buffer.from(next) : null);
  const server = tls.createServer({ ...PSK_OPTIONS, pskCallback }, (socket) => socket.destroy());
  const app = await startNode({ secret: [next, previous] });
  const call = expectRpcError(app.client(PROBE_V1, await listenOnLoopback(server)).ADD(2, 3));
  await Promise.all([once(server, "secureConnection"), call]);
});

test("a ClientHello that arrives in small segments selects its secret", async () => {
  const { address } = await startPair({}, { secret: [next, secret, previous] });
  const relayInSegments = async (client: Socket) => {
    const upstream = connect(getPort(address), "127.0.0.1").setNoDelay();
    upstream.on("error", () => {}).pipe(client);
    for await (const chunk of client) {
      for (let offset = 0; offset < chunk.length; offset += 3)
        await nextTurn(upstream.write(chunk.subarray(offset, offset + 3)));
    }
    upstream.end();
  };
  const relay = await listenOnLoopback(createServer((client) => relayInSegments(client).catch(() => {})));
  for (const key of [secret, previous])
    expect(await (await startNode({ secret: key })).client(PROBE_V1, relay).ADD(2, 3)).toBe(5);
});

test("a listener with several secrets closes each connection with a corrupt or truncated ClientHello", async () => {
  const captured = Promise.withResolvers<Buffer>();
  const recorder = await listenOnLoopback(createServer((socket) => socket.once("data", captured.resolve)));
  connectWithSecret(recorder, next);
  const clientHello = await captured.promise;
  const { server, address, probe } = await startPair({}, { secret: [next, previous] }, { secret: next });
  server.on("fault", () => {});
  const offsets = fc.nat(clientHello.length - 1);
  const mutations = await fc.sample(fc.tuple(offsets, fc.nat(255), fc.option(offsets, { freq: 2 })), {
    seed: 1,
  });
  for (const [offset, byte, length] of mutations) {
    const socket = connect(getPort(address), "127.0.0.1").on("error", () => {});
    socket.resume().end(clientHello.with(offset, byte).subarray(0, length ?? undefined));
    await new Promise((resolve) => socket.on("close", resolve));
  }
  expect(await probe.ADD(2, 3)).toBe(5);
});

test("after setSecurity, a removed secret opens no connection, and an open connection still works", async () => {
  const { server, address, probe } = await startPair({}, { secret: previous }, { secret: previous });
  await probe.ADD(1, 1);
  const [session] = await once(connectWithSecret(address, previous).resume(), "session");
  server.setSecurity({ secret: next });
  await expect(once(connectWithSecret(address, previous, session), "secureConnect")).rejects.toThrow("alert");
  expect(await probe.ADD(2, 3)).toBe(5);
});

describeWith(OPENSSL, "mutual TLS", () => {
  test("both ends see the other's certificate", async () => {
    const authority = createAuthority();
    const { app, probe } = await startPair(
      { GREET: (_name, { peer }) => `${peer.certificate?.subject}` },
      { tls: authority.issueCertificate("127.0.0.1", "server") },
      { tls: authority.issueCertificate("127.0.0.1", "client") },
    );
    const up = waitForEvent(app, "up");
    expect(await probe.GREET("")).toBe("CN=client");
    expect((await up).peer.certificate?.subject).toBe("CN=server");
  });

  test("both ends report another authority, a wrong host, and a secret used against a certificate", async () => {
    const authority = createAuthority();
    const trusted = { tls: authority.issueCertificate() };
    const foreign = { tls: { ...createAuthority().issueCertificate(), ca: authority.ca } };
    for (const [server, app, serverCause, appCause] of [
      [trusted, foreign, /UNABLE_TO_VERIFY/, /UNABLE_TO_VERIFY/],
      [foreign, trusted, /rejected this node's credentials/, /unable to verify/],
      [{ tls: authority.issueCertificate("127.0.0.2") }, trusted, /rejected this node's/, /altnames/],
      [trusted, { secret }, /certificate|credentials/, /certificate/],
      [{ secret }, trusted, /same security/, /same security/],
    ]) {
      expect(await getRejectionCauses(server, app)).toEqual({
        server: expect.stringMatching(serverCause),
        app: expect.stringMatching(appCause),
      });
    }
  });
});
