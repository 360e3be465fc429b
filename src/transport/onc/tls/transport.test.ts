import { X509Certificate } from "node:crypto";
import { expect, test } from "vitest";
import { describeIf, describeWith } from "../../../../interop-tests/testing/peers.ts";
import { createNode, listPrograms, servePortmapper } from "../../../index.ts";
import { expectRpcError, startNode, startPair, waitForEvent } from "../../../testing/nodes.ts";
import { PROBE_V1 } from "../../../testing/probe.gen.ts";
import { getPort, TCP } from "../testing/wire.ts";
import { createCredentials } from "./testing/credentials.ts";
import { OPENSSL, TLS_LOOPBACK } from "./testing/peers.ts";

const NOT_RUN = { code: "NODE_DOWN", mayHaveRun: false };
const listen = [TLS_LOOPBACK];

test("a tls:// listener requires a certificate", async () => {
  await expect(createNode({ listen })).rejects.toThrow(/set 'tls.cert' and 'tls.key'/);
});

describeWith(OPENSSL, "tls://", () => {
  const mutual = createCredentials();
  const { ca, ...identity } = mutual;
  const { ca: otherCa, ...otherIdentity } = createCredentials("DNS:other.test");

  test.each([
    [
      "a wrong host name",
      otherIdentity,
      { ca: otherCa },
      "localhost",
      /localhost.*not in the cert's altnames/,
      /requested the name localhost, but 'tls.cert' is for DNS:other.test/,
    ],
    [
      "a wrong IP address",
      otherIdentity,
      { ca: otherCa },
      "127.0.0.1",
      /127.0.0.1 is not in the cert's list/,
      /a name other than DNS:other.test/,
    ],
    [
      "an unknown authority",
      identity,
      { ca: otherCa },
      "localhost",
      /unable to verify|signature failure/,
      /may not trust the issuer.*CN=authority/,
    ],
    [
      "an authority that the system lacks",
      identity,
      undefined,
      "127.0.0.1",
      /unable to verify/,
      /may not trust the issuer/,
    ],
    [
      "a missing client certificate",
      mutual,
      { ca },
      "127.0.0.1",
      /certificate required/,
      /did not return a certificate/,
    ],
    [
      "a client certificate of another authority",
      mutual,
      { ca, ...otherIdentity },
      "127.0.0.1",
      /may have rejected this node's certificate/,
      /failed verification against 'tls.ca'/,
    ],
    [
      "a server without TLS",
      undefined,
      { ca },
      "127.0.0.1",
      /does not support RPC over TLS/,
      /requested RPC over TLS, but tcp:/,
    ],
  ])(
    "%s fails as not run, and both ends report the cause",
    async (_name, serverTls, tls, host, clientCause, serverCause) => {
      const { server, app, address } = await startPair({}, serverTls ? { listen, tls: serverTls } : TCP, {
        tls,
      });
      const faults = Promise.all([waitForEvent(app, "fault"), waitForEvent(server, "fault")]);
      const error = await expectRpcError(app.client(PROBE_V1, `tls://${host}:${getPort(address)}`).ADD(2, 3));
      expect(error).toMatchObject({ ...NOT_RUN, reason: expect.stringMatching(clientCause) });
      expect(await faults).toEqual([
        { subject: expect.stringMatching(/^handshake to tls:/), error: expect.stringMatching(clientCause) },
        {
          subject: expect.stringMatching(/^handshake from \w+:\/\/127.0.0.1:\d+$/),
          error: expect.stringMatching(serverCause),
        },
      ]);
    },
  );

  test.each([
    ["with", mutual, new X509Certificate(mutual.cert).fingerprint256],
    ["without", identity, undefined],
  ])("context.peer.certificate on a listener %s 'ca'", async (_name, tls, expected) => {
    const peers = [];
    const { server, app, probe } = await startPair(
      { WORK: (_n, { peer }) => peers.push(peer) },
      { listen, tls },
      { tls: mutual },
    );
    const faults = [];
    server.on("fault", (fault) => faults.push(fault));
    const disconnected = waitForEvent(app, "down");
    await probe.WORK(0);
    expect(peers[0].address).toMatch(/^tls:\/\/127.0.0.1:\d+$/);
    expect(peers[0].certificate?.fingerprint256).toBe(expected);
    server.ics.server.receiveQueues.forEach(({ source }) => void source.halfClose());
    await disconnected;
    await probe.WORK(0);
    expect(faults).toEqual([]);
  });

  test("setSecurity applies to new connections on both ends", async () => {
    const { server, app, address, probe } = await startPair({}, { listen, tls: mutual }, { tls: mutual });
    await probe.ADD(0, 0);
    const tls = createCredentials();
    server.setSecurity({ tls });
    expect(await probe.ADD(2, 3)).toBe(5);
    const newConnection = app.client(PROBE_V1, `tls://localhost:${getPort(address)}`);
    expect(await expectRpcError(newConnection.ADD(2, 3))).toMatchObject(NOT_RUN);
    app.setSecurity({ tls });
    expect(await newConnection.ADD(2, 3)).toBe(5);
  });

  test("registers as tcp with rpcbind, and a lookup verifies the name that the user gave", async () => {
    const portmapper = await startNode(TCP);
    servePortmapper(portmapper);
    const rpcbindPort = getPort(portmapper.addresses[0]);
    const { ca, ...tls } = createCredentials("DNS:localhost");
    const { server, app } = await startPair({}, { listen, tls, rpcbindPort }, { tls: { ca }, rpcbindPort });
    await server.register();
    expect(await listPrograms(portmapper.addresses[0])).toContainEqual(
      expect.objectContaining({ program: PROBE_V1.program, netid: "tcp" }),
    );
    expect(await app.client(PROBE_V1, "tls://localhost").ADD(2, 3)).toBe(5);
    expect((await expectRpcError(app.client(PROBE_V1, "tls://127.0.0.1").ADD(2, 3))).reason).toContain(
      "not in the cert's list",
    );
  });

  describeIf(process.getuid?.() === 0, "be root", "a privileged call", () => {
    test.each([true, false])("uses a reserved source port if reservedPort is %s", async (reservedPort) => {
      const { probe } = await startPair(
        { WORK: (_n, { peer }) => getPort(peer.address) },
        { listen, tls: identity },
        { tls: { ca }, reservedPort },
      );
      expect((await probe.WORK(0)) < 1024).toBe(reservedPort);
    });
  });

  test("a group avoids a target with an invalid certificate, and a broadcast reports it", async () => {
    const { app, address } = await startPair({}, { listen, tls: identity }, { tls: { ca } });
    const targets = [(await startPair({}, { listen, tls: otherIdentity })).address, address];
    const group = app.client(PROBE_V1, targets);
    expect([await group.ADD(1, 1), await group.ADD(2, 2)]).toEqual([2, 4]);
    expect(await app.broadcast(PROBE_V1, targets).ADD(2, 3)).toMatchObject([
      { ok: false, error: NOT_RUN },
      { result: 5 },
    ]);
  });

  test("a gateway relays no plaintext call, and its unreachable target fails a call as not run", async () => {
    const { server, app, address } = await startPair({}, TCP, { tls: { ca } });
    const gateway = await startNode({ listen, tls: identity });
    gateway.forward(address);
    await server.close();
    const [gatewayAddress] = gateway.addresses;
    const plain = app.client(PROBE_V1, gatewayAddress.replace("tls", "tcp"));
    expect(await expectRpcError(plain.ADD(2, 3))).toMatchObject({ code: "AUTH_ERROR", authStatus: 5 });
    const error = await expectRpcError(app.client(PROBE_V1, gatewayAddress).ADD(2, 3));
    expect(error).toMatchObject({ ...NOT_RUN, reason: expect.stringContaining("its target is unreachable") });
  });
});
