import { randomBytes, randomUUID } from "node:crypto";
import { duplexPair } from "node:stream";
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from "vitest";
import { runScript } from "../../src/blocking/testing/run-script.ts";
import { createTempFile, runIcsctl, startIcsctl } from "../../src/cli/testing/icsctl.ts";
import type { Handlers, NodeOptions } from "../../src/index.ts";
import { createRange, expectRpcError, startNode, waitForEvent } from "../../src/testing/nodes.ts";
import { PROBE_V1 } from "../../src/testing/probe.gen.ts";
import { ClientSession } from "../../src/transport/onc/gss/client-session.ts";
import { encodeFields, MAXSEQ, RPCSEC_GSS_CTXPROBLEM } from "../../src/transport/onc/gss/protocol.ts";
import { createCredentials } from "../../src/transport/onc/tls/testing/credentials.ts";
import { KDC, type Kdc, KEYLESS_SERVICE, SERVICE, startKdc } from "../testing/kdc.ts";
import { describeWith } from "../testing/peers.ts";
import { PROTECTIONS } from "./testing/c-peers.ts";
import { flipBit, type ObservedCall, startRelay } from "./testing/relay.ts";

// The server offers libtirpc's window, so that a few calls fill it.
vi.mock("../../src/transport/onc/gss/sequence-window.ts", async (importOriginal) => ({
  ...(await importOriginal<object>()),
  WINDOW_SIZE: 5,
}));

const TCP = "tcp://127.0.0.1:0";
const PROBE_X = `${import.meta.dirname}/../../src/testing/probe.x`;
const auth = { gss: { service: SERVICE } };

async function startServer(handlers: Handlers<typeof PROBE_V1> = {}, options: NodeOptions = {}) {
  const server = await startNode({ listen: [TCP], gss: { service: SERVICE }, ...options });
  const notes: number[] = [];
  server.serve(PROBE_V1, {
    ADD: (a, b) => a + b,
    ECHO: (bytes) => bytes,
    READ: (n) => n,
    GREET: (_name, { principal }) => principal ?? "",
    NOTE: (n) => void notes.push(n),
    ...handlers,
  });
  return { server, notes, address: server.addresses[0] };
}

async function startRelayedPair(handlers: Handlers<typeof PROBE_V1> = {}, appOptions: NodeOptions = {}) {
  const { address, notes } = await startServer(handlers);
  const relay = await startRelay(address);
  const app = await startNode(appOptions);
  return { app, relay, notes, probe: app.client(PROBE_V1, relay.address, { auth }) };
}

/** Returns a relay filter that invalidates the handle of the data calls that `shouldAlter` selects. */
function createHandleFilter(shouldAlter: (call: ObservedCall) => boolean) {
  return (message: Buffer, call: ObservedCall) =>
    call.control === "DATA" && shouldAlter(call) ? flipBit(message, 52) : message;
}

describeWith({ ...KDC, openssl: "openssl" }, "the RPCSEC_GSS client", () => {
  let kdc: Kdc;
  beforeAll(async () => {
    kdc = await startKdc();
  });
  afterAll(() => kdc.stop());

  test.each([TCP, "tls://127.0.0.1:0", `unix://@${randomUUID()}`])(
    "%s carries 1 MiB at each level",
    async (listen) => {
      const { ca, cert, key } = createCredentials();
      const { address } = await startServer({}, { listen: [listen], tls: { cert, key } });
      const probe = (await startNode({ tls: { ca } })).client(PROBE_V1, address);
      const bytes = randomBytes(2 ** 20);
      for (const protection of PROTECTIONS)
        expect(
          bytes.equals(await probe.ECHO(bytes, { auth: { gss: { service: SERVICE, protection } } })),
        ).toBe(true);
    },
  );

  test("a call that does not fit a datagram gives TOO_LARGE", async () => {
    const { address } = await startServer({}, { listen: ["udp://127.0.0.1:0"] });
    const probe = (await startNode()).client(PROBE_V1, address, { auth });
    expect(await expectRpcError(probe.ECHO(new Uint8Array(65_400)))).toMatchObject({
      code: "TOO_LARGE",
      mayHaveRun: false,
    });
    expect(await probe.ECHO(new Uint8Array(65_000))).toHaveLength(65_000);
  });

  test("calls beyond the window start in order, and slow calls do not block them", async () => {
    const started: number[] = [];
    const { promise: released, resolve } = Promise.withResolvers<number>();
    const { probe } = await startRelayedPair({ WORK: (n) => (started.push(n) > 7 ? n : released) });
    const calls = createRange(100).map((n) => probe.WORK(n));
    await calls[99];
    expect(started).toEqual(createRange(100));
    resolve(-1);
    expect(await Promise.all(calls.slice(0, 7))).toEqual(Array(7).fill(-1));
  });

  test("calls that time out release the window", async () => {
    const { probe, relay } = await startRelayedPair();
    await probe.ADD(0, 0);
    relay.filterCall = (message, { procedure }) =>
      procedure === PROBE_V1.procedures.WORK.number ? undefined : message;
    const errors = await Promise.all(
      createRange(6).map((n) => expectRpcError(probe.WORK(n, { timeoutMs: 100 }))),
    );
    expect(errors.map(({ code }) => code)).toEqual(Array(6).fill("TIMEOUT"));
    expect(await probe.ADD(2, 3)).toBe(5);
  });

  test("one-way messages advance the window with probes, and close confirms them", async () => {
    const { app, probe, notes, relay } = await startRelayedPair();
    const onLost = vi.fn();
    app.on("lost", onLost);
    for (const n of createRange(2000)) await probe.NOTE.message(n);
    await app.close();
    expect(notes).toEqual(createRange(2000));
    expect(onLost).not.toHaveBeenCalled();
    expect(relay.calls.at(-1)?.control).toBe("DESTROY");
  });

  test("messages and calls that a lost context rejects run once, in order", async () => {
    const { probe, notes, relay } = await startRelayedPair();
    relay.filterCall = createHandleFilter(
      (call) => call.sequenceNumber > 10 && relay.countControls("INIT") === 1,
    );
    for (const n of createRange(50)) await probe.NOTE.message(n);
    expect(await probe.ADD(2, 3)).toBe(5);
    expect([notes, relay.countControls("INIT")]).toEqual([createRange(50), 2]);
  });

  test("a server that rejects every context fails calls, and messages are reported as lost", async () => {
    const { app, probe, relay } = await startRelayedPair();
    relay.filterCall = createHandleFilter(() => true);
    const error = await expectRpcError(probe.ADD(2, 3));
    expect(error).toMatchObject({ code: "AUTH_ERROR", mayHaveRun: false, authStatus: 13 });
    expect(relay.countControls("INIT")).toBe(3);
    const lost = waitForEvent(app, "lost");
    await probe.NOTE.message(1);
    expect((await lost).messages).toBe(1);
  });

  test("RPCSEC_GSS_CTXPROBLEM renews the context", async () => {
    const { probe, relay } = await startRelayedPair();
    relay.filterCall = createHandleFilter(() => relay.countControls("INIT") === 1);
    relay.filterReply = (message, { xid }) =>
      message.readInt32BE(8) === 1 ? encodeFields(xid, 1, 1, 1, RPCSEC_GSS_CTXPROBLEM) : message;
    expect([await probe.ADD(2, 3), relay.countControls("INIT")]).toEqual([5, 2]);
  });

  test("the context is renewed at the sequence limit, and a slow call of the old one is answered", async () => {
    const acceptsCalls = vi.spyOn(ClientSession.prototype, "acceptsCalls");
    onTestFinished(() => acceptsCalls.mockRestore());
    const { promise: released, resolve } = Promise.withResolvers<number>();
    const { probe, relay } = await startRelayedPair({ WORK: () => released });
    const slowCall = probe.WORK(0);
    await probe.ADD(0, 0);
    (acceptsCalls.mock.contexts[0] as ClientSession).window.nextNumber = MAXSEQ - 2 ** 20 - 10;
    expect(await Promise.all(createRange(30).map((n) => probe.ADD(n, 0)))).toEqual(createRange(30));
    expect([relay.countControls("INIT"), relay.countControls("DESTROY")]).toEqual([2, 1]);
    resolve(7);
    expect(await slowCall).toBe(7);
  });

  test("an idle link destroys its context before it closes", async () => {
    const { app, probe, relay, notes } = await startRelayedPair({}, { limits: { maxIdleLinks: 1 } });
    await probe.NOTE.message(1);
    const down = waitForEvent(app, "down");
    await app.client(PROBE_V1, (await startServer()).address, { auth }).ADD(0, 0);
    await down;
    expect([notes, relay.calls.at(-1)?.control]).toEqual([[1], "DESTROY"]);
    expect(await probe.ADD(2, 3)).toBe(5);
  });

  test.each([
    ["a server without RPCSEC_GSS", { gss: undefined }, SERVICE, /may lack RPCSEC_GSS/],
    ["a server of another service", {}, KEYLESS_SERVICE, /the server rejected the ticket/],
    ["ics://", { gss: undefined, listen: ["ics://127.0.0.1:0"] }, SERVICE, /requires an ONC RPC address/],
  ])("%s gives AUTH_ERROR, and no weaker call", async (_name, options, service, reason) => {
    const WORK = vi.fn();
    const { address } = await startServer({ WORK }, options);
    const app = await startNode();
    for (const target of [address, [address]]) {
      const error = await expectRpcError(
        app.client(PROBE_V1, target).WORK(1, { auth: { gss: { service } } }),
      );
      expect(error).toMatchObject({
        code: "AUTH_ERROR",
        mayHaveRun: false,
        reason: expect.stringMatching(reason),
      });
    }
    expect(WORK).not.toHaveBeenCalled();
  });

  test("groups, broadcasts, node numbers, streams and connectSync authenticate", async () => {
    const [first, second] = [await startServer(), await startServer()];
    const app = await startNode({ clustertab: createTempFile("clustertab", `7 ${second.address}\n`) });
    const addresses = [first.address, second.address];
    const [clientEnd, serverEnd] = duplexPair();
    second.server.accept(serverEnd);
    const group = app.client(PROBE_V1, addresses, { auth });
    const names = [
      await group.GREET(""),
      await app.client(PROBE_V1, 7, { auth }).GREET(""),
      await app.client(PROBE_V1, clientEnd, { auth }).GREET(""),
      ...(await runScript(
        first.address,
        `printJson(connectSync(PROBE_V1, address, ${JSON.stringify({ auth })}).GREET(""))`,
      )),
    ];
    expect(names).toEqual(Array(4).fill("alice@ICS.TEST"));
    expect(
      JSON.stringify(await app.broadcast(PROBE_V1, addresses, { auth }).GREET("")).match(/alice@/g),
    ).toHaveLength(2);
    expect((await expectRpcError(app.client(PROBE_V1, clientEnd).ADD(1, 1))).reason).toContain("is in use");
    await first.server.close();
    for (const n of createRange(4)) expect(await group.READ(n)).toBe(n);
  });

  test("a gateway relays calls and unmarked batched calls with its own credential", async () => {
    const { address, notes } = await startServer();
    const gateway = await startNode({ listen: [TCP] });
    gateway.forward(address, { auth });
    const probe = (await startNode()).client(PROBE_V1, gateway.addresses[0], { auth: { uid: 0 } });
    for (const n of createRange(2000)) await probe.NOTE.message(n);
    expect(await probe.GREET("")).toBe("alice@ICS.TEST");
    expect(notes).toEqual(createRange(2000));
  });

  test.each(["tcp", "udp"])(
    "over %s, a one-way message below minProtection is reported as lost",
    async (scheme) => {
      const { address, notes } = await startServer(
        {},
        { listen: [`${scheme}://127.0.0.1:0`], gss: { service: SERVICE, minProtection: "privacy" } },
      );
      const app = await startNode();
      const lost = waitForEvent(app, "lost");
      await app
        .client(PROBE_V1, address)
        .NOTE.message(1, { auth: { gss: { service: SERVICE, protection: "integrity" } } });
      expect(await lost).toMatchObject({ messages: 1, reason: expect.stringContaining("AUTH_TOOWEAK") });
      expect(notes).toEqual([]);
    },
    3000,
  );

  test("a gateway reports why its credential fails", async () => {
    const gateway = await startNode({ listen: [TCP] });
    gateway.forward(PROBE_V1, (await startServer()).address, {
      auth: { gss: { service: "absent@localhost" } },
    });
    const fault = waitForEvent(gateway, "fault");
    const probe = (await startNode()).client(PROBE_V1, gateway.addresses[0]);
    expect((await expectRpcError(probe.ADD(2, 3))).code).toBe("AUTH_ERROR");
    expect(String((await fault).error)).toContain("not found in Kerberos database");
  });

  test("icsctl call, bench, compare, replay and gateway take --gss-service", async () => {
    const { address } = await startServer({}, { gss: { service: SERVICE, minProtection: "integrity" } });
    const flags = ["--idl", PROBE_X, "--gss-service", SERVICE];
    const recording = createTempFile(
      "calls.jsonl",
      '{"program":536875009,"version":1,"procedure":1,"args":[2,3],"status":"SUCCESS","result":5}\n',
    );
    for (const args of [
      ["call", address, "ADD", "2", "3"],
      ["bench", address, "ADD", "2", "3", "--duration", "1"],
      ["compare", address, address, "--procedure", "ADD"],
      ["replay", recording, "--to", address],
    ]) {
      const { status, stderr } = await runIcsctl([...args, ...flags]);
      expect(status, `${args[0]}: ${stderr}`).toBe(0);
    }
    const weakCall = await runIcsctl([
      "call",
      address,
      "ADD",
      "2",
      "3",
      ...flags,
      "--gss-protection",
      "authentication",
    ]);
    expect(weakCall.stderr).toContain("AUTH_TOOWEAK");
    for (const badFlags of [
      ["--gss-protection", "privacy"],
      ["--gss-service", "nfs"],
      [...flags, "--uid", "0"],
    ])
      expect((await runIcsctl(["call", address, "ADD", "2", "3", ...badFlags])).status).toBe(2);
    const gateway = startIcsctl(["gateway", "--listen", TCP, "--to", address, ...flags]);
    const [gatewayAddress] = /tcp:\S+/.exec(await gateway.nextLine()) ?? [""];
    expect(await (await startNode()).client(PROBE_V1, gatewayAddress).GREET("")).toBe("alice@ICS.TEST");
  });
});
