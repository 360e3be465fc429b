import { once } from "node:events";
import { connect } from "node:tls";
import { expect, onTestFinished, test } from "vitest";
import { describeWith } from "../../../interop-tests/testing/peers.ts";
import { Cluster } from "../../cluster/cluster.ts";
import { ics_seticsinfo } from "../../ics/index.ts";
import { createAuthority, OPENSSL } from "../../testing/authority.ts";
import { expectRpcError, startNode, startPair, waitForEvent } from "../../testing/nodes.ts";
import { PROBE_V1 } from "../../testing/probe.gen.ts";
import { Connection } from "../stream/connection.ts";
import { getRecordBytes } from "./frames.ts";
import { encodeHello } from "./testing/hello.ts";
import { xdr_welcome } from "./wire.gen.ts";

/** Starts a server whose `GREET` returns the caller's node number and subject. The test supplies its views. */
async function startServer(heartbeatMs = 60_000) {
  const authority = createAuthority();
  const { server, address } = await startPair(
    { GREET: (_name, { peer }) => `${peer.id} ${peer.certificate?.subject}` },
    { tls: authority.issueCertificate(), limits: { heartbeatMs } },
  );
  server.on("fault", () => {});
  const cluster = new Cluster(server.ics, server.addresses);
  // The members' addresses are only compared with certificates, so the server must not connect to them.
  server.ics.markNodeUp = () => {};

  async function startClient(id: number | undefined, host: string) {
    const node = await startNode({ id, tls: authority.issueCertificate(host, "client") });
    node.on("fault", () => {});
    return { node, probe: node.client(PROBE_V1, address) };
  }

  /** Opens one channel, and returns the handshake response. */
  async function openChannel(credentials, id: number | null, channel = 0, token: Uint8Array | null = null) {
    const socket = connect({ ...credentials, host: "127.0.0.1", port: Number(new URL(address).port) });
    onTestFinished(() => void socket.destroy());
    const ticket = once(socket, "session").catch(() => []);
    const response = Promise.withResolvers<Uint8Array>();
    new Connection(socket, 1024, {
      onRecord: (record) => response.resolve(getRecordBytes(record).slice()),
      onEnd: response.reject,
    }).writer.writeRecord(encodeHello({ id, incarnation: new Uint8Array(8) }, channel, token));
    return { ...xdr_welcome.decode(await response.promise), ticket };
  }

  /** View 0 is that of a clustertab. */
  function setMember(viewNumber: number, id: number, host: string, incarnation?: string) {
    cluster.applyView({ number: viewNumber, members: [{ id, address: `ics://${host}:1`, incarnation }] });
  }

  /** Resolves when the server next looks up a claimed node number. */
  function waitForClaim() {
    const { promise, resolve } = Promise.withResolvers<void>();
    const findMember = server.ics.findMember.bind(server.ics);
    server.ics.findMember = (id) => {
      resolve();
      return findMember(id);
    };
    return promise;
  }

  return { ...authority, server, startClient, openChannel, setMember, waitForClaim };
}

describeWith(OPENSSL, "node identity with mutual TLS", () => {
  test("a node number requires a certificate for that node's host, and both ends report a mismatch", async () => {
    const { server, startClient, setMember } = await startServer();
    setMember(0, 2, "127.0.0.2");
    expect(await (await startClient(2, "127.0.0.2")).probe.GREET("")).toBe("2 CN=client");
    const { node, probe } = await startClient(2, "127.0.0.3");
    const faults = Promise.all([server, node].map((each) => waitForEvent(each, "fault")));
    expect(await expectRpcError(probe.GREET(""))).toMatchObject({ code: "NODE_DOWN", mayHaveRun: false });
    for (const { error } of await faults) expect(error).toMatch(/claims to be node 2.*127\.0\.0\.2/);
  });

  test("a client with no number, or one that the clustertab does not list, is served without an id", async () => {
    const { startClient, setMember } = await startServer();
    setMember(0, 2, "127.0.0.2");
    for (const id of [undefined, 9])
      expect(await (await startClient(id, "127.0.0.9")).probe.GREET("")).toBe("undefined CN=client");
  });

  test.for([
    ["joins", 1],
    ["rejoins at another address", 2],
  ])("the handshake of a member that %s waits for the view that lists it", async ([, listedId]) => {
    const { startClient, setMember, waitForClaim } = await startServer();
    setMember(1, listedId, "127.0.0.2", "00");
    const { node, probe } = await startClient(2, "127.0.0.3");
    const call = probe.GREET("");
    await waitForClaim();
    setMember(2, 2, "127.0.0.3", node.ics.incarnation);
    expect(await call).toBe("2 CN=client");
  });

  test("if the view is late, the session has no id until the view arrives", async () => {
    const { startClient, setMember } = await startServer(100);
    setMember(1, 1, "127.0.0.1", "00");
    const { node, probe } = await startClient(2, "127.0.0.2");
    expect(await probe.GREET("")).toBe("undefined CN=client");
    setMember(2, 2, "127.0.0.2", node.ics.incarnation);
    expect(await probe.GREET("")).toBe("2 CN=client");
    setMember(3, 1, "127.0.0.1", "00");
    await waitForEvent(node, "down");
  });

  test("a session ends when its number gets an address that its certificate is not valid for", async () => {
    const { server, startClient, setMember } = await startServer();
    setMember(0, 2, "127.0.0.2");
    const { node, probe } = await startClient(2, "127.0.0.2");
    await probe.GREET("");
    ics_seticsinfo(server.ics, 2, "ics://127.0.0.3:1");
    await waitForEvent(node, "down");
    expect((await expectRpcError(probe.GREET(""))).reason).toMatch(/claims to be node 2.*127\.0\.0\.3/);
  });

  test("a channel that opens after a renewal joins the session, and has the new certificate", async () => {
    const { startClient, setMember, issueCertificate } = await startServer();
    setMember(0, 2, "127.0.0.2");
    const { node, probe } = await startClient(2, "127.0.0.2");
    await probe.GREET("");
    node.setSecurity({ tls: issueCertificate("127.0.0.2", "renewed") });
    expect(await probe.GREET("", { priority: 1 })).toBe("2 CN=renewed");
    expect(await probe.GREET("")).toBe("2 CN=client");
  });

  test.for([2, 9, null])("another client cannot join or replace the session of node %s", async (id) => {
    const { openChannel, setMember, issueCertificate } = await startServer();
    setMember(0, 2, "127.0.0.2");
    const token = (await openChannel(issueCertificate("127.0.0.2"), id)).offer.session;
    const other = issueCertificate("127.0.0.3");
    for (const claimedId of [id, null]) {
      expect((await openChannel(other, claimedId, 5, token)).reason).toMatch(/claims to be|belongs to/);
      await openChannel(other, claimedId, 0, token);
    }
    expect((await openChannel(issueCertificate("127.0.0.2"), id, 5, token)).accepted).toBe(true);
  });

  test("a client with no certificate is rejected, also when it offers a session ticket", async () => {
    const { ca, openChannel } = await startServer();
    const { reason, ticket } = await openChannel({ ca }, null);
    expect(reason).toBe("the client sent no certificate");
    const [session] = await ticket;
    expect((await openChannel({ ca, session }, null)).reason).toBe(reason);
  });
});
