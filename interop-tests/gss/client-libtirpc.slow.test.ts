import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { createNode, type GssAuth } from "../../src/index.ts";
import { expectRpcError } from "../../src/testing/nodes.ts";
import { type Kdc, KEYLESS_SERVICE, SERVICE, startKdc } from "../testing/kdc.ts";
import { describeWith } from "../testing/peers.ts";
import { ECHO_V1 } from "./echo.gen.ts";
import { buildGssPeers, GSS_PEERS, PROTECTIONS } from "./testing/c-peers.ts";
import { flipBit, startRelay } from "./testing/relay.ts";

describeWith(GSS_PEERS, "the RPCSEC_GSS client against libtirpc's server", () => {
  let kdc: Kdc;
  let peers: ReturnType<typeof buildGssPeers>;
  beforeAll(async () => {
    kdc = await startKdc({ clockSkewSeconds: 1 });
    peers = buildGssPeers();
  });
  afterAll(async () => {
    peers.remove();
    await kdc.stop();
  });

  async function connectClient(scheme: "tcp" | "udp", gss: Partial<GssAuth> = {}) {
    const server = await peers.startServer();
    const relay = await startRelay(server[scheme]);
    const node = await createNode({ limits: { timeoutMs: 10_000 } });
    onTestFinished(() => node.close());
    const echo = node.client(ECHO_V1, relay.address, { auth: { gss: { service: SERVICE, ...gss } } });
    return { server, relay, node, echo };
  }

  function useTicket(user: string, lifetimeSeconds: number) {
    kdc.kinit(user, { lifetimeSeconds });
    onTestFinished(() => void kdc.kinit());
  }

  describe.each(["tcp", "udp"] as const)("over %s", (scheme) => {
    test.each(PROTECTIONS)(
      "%s: 1,000 calls stay in the window, and close sends DESTROY",
      async (protection) => {
        const { echo, relay, node } = await connectClient(scheme, { protection });
        expect(await echo.WHOAMI()).toBe("alice@ICS.TEST");
        const numbers = Array.from({ length: 1000 }, (_, index) => index);
        expect(await Promise.all(numbers.map((n) => echo.ADD(n, 1)))).toEqual(numbers.map((n) => n + 1));
        if (scheme === "tcp") expect(relay.maxWindowSpan).toBe(5);
        // libtirpc protects a body inside one buffer of 64 KiB.
        const byteCount = scheme === "tcp" && protection === "authentication" ? 2 ** 20 : 60_001;
        const bytes = randomBytes(byteCount);
        expect(bytes.equals(await echo.ECHO(bytes))).toBe(true);
        expect(relay.calls.at(-1)?.message.includes(bytes)).toBe(protection !== "privacy");
        await node.close();
        expect([relay.countControls("INIT"), relay.calls.at(-1)?.control]).toEqual([1, "DESTROY"]);
      },
    );

    test("calls continue across the renewal of a ticket", async () => {
      useTicket("alice", 4);
      const { echo, relay } = await connectClient(scheme);
      expect(await echo.WHOAMI()).toBe("alice@ICS.TEST");
      useTicket("bob", 3600);
      for (let names = [""]; !names.includes("bob@ICS.TEST"); await sleep(5))
        names = await Promise.all(Array.from({ length: 20 }, () => echo.WHOAMI()));
      expect([relay.countControls("INIT"), relay.countControls("DESTROY")]).toEqual([2, 1]);
    });

    test("calls continue after the server restarts", async () => {
      const { echo, relay, server, node } = await connectClient(scheme);
      await echo.ADD(1, 1);
      const stopped = scheme === "tcp" ? once(node, "down") : once(server.child, "exit");
      server.child.kill();
      await stopped;
      relay.target = (await peers.startServer())[scheme];
      expect(await Promise.all([1, 2, 3, 4, 5, 6, 7].map((n) => echo.ADD(n, n)))).toEqual([
        2, 4, 6, 8, 10, 12, 14,
      ]);
      expect(relay.countControls("INIT")).toBe(2);
    });

    test("a call whose header was altered is sent again under a new context", async () => {
      const { echo, relay } = await connectClient(scheme);
      for (let n = 0; n < 10; n++) await echo.ADD(1, 1);
      relay.filterCall = vi
        .fn((message) => message)
        .mockImplementationOnce((message) => flipBit(message, 90));
      expect(await echo.ADD(2, 3)).toBe(5);
      expect(relay.countControls("INIT")).toBe(2);
    });
  });

  test("each protection has its own context, beside calls without a credential", async () => {
    const { node, relay } = await connectClient("tcp");
    const echo = node.client(ECHO_V1, relay.address);
    const auths = [
      ...PROTECTIONS.map((protection) => ({ gss: { service: SERVICE, protection } })),
      undefined,
    ];
    for (let round = 0; round < 3; round++) {
      const names = await Promise.all(auths.map((auth) => echo.WHOAMI({ auth })));
      expect(names).toEqual(["alice@ICS.TEST", "alice@ICS.TEST", "alice@ICS.TEST", ""]);
    }
    expect(relay.countControls("INIT")).toBe(3);
  });

  test.each([
    ["authentication", 40, "verifier"],
    ["integrity", 40, "verifier"],
    ["integrity", 63, "body"],
    ["privacy", -1, "body"],
  ] as const)("%s: a reply altered at byte %i fails only its call", async (protection, index, part) => {
    const { echo, relay } = await connectClient("tcp", { protection });
    relay.filterReply = (message, call) => (call.sequenceNumber === 1 ? flipBit(message, index) : message);
    const [error, sum] = await Promise.all([expectRpcError(echo.ADD(2, 3)), echo.ADD(4, 5)]);
    expect(error).toMatchObject({
      code: "GARBAGE_REPLY",
      mayHaveRun: true,
      reason: expect.stringContaining(part),
    });
    expect(sum).toBe(9);
  });

  test("an earlier reply is not accepted for a later call", async () => {
    const { echo, relay } = await connectClient("tcp", { protection: "authentication" });
    let firstReply: Buffer | undefined;
    relay.filterReply = (message, call) => {
      if (call.control !== "DATA") return message;
      firstReply ??= message;
      return Buffer.concat([message.subarray(0, 4), firstReply.subarray(4)]);
    };
    expect(await echo.ADD(2, 3)).toBe(5);
    expect((await expectRpcError(echo.ADD(4, 5))).code).toBe("GARBAGE_REPLY");
  });

  test("an altered datagram is ignored, and the resend has a new sequence number", async () => {
    const { echo, relay } = await connectClient("udp");
    relay.filterReply = (message, call) => (call.sequenceNumber === 1 ? flipBit(message, -1) : message);
    expect(await echo.ADD(2, 3)).toBe(5);
    const [first, second] = relay.calls.filter((call) => call.control === "DATA");
    expect([second.xid, second.sequenceNumber]).toEqual([first.xid, 2]);
  });

  test("a resent call that may have run is not sent under a new context", async () => {
    const { echo, relay } = await connectClient("udp");
    await echo.ADD(1, 1);
    const restartedServer = await peers.startServer();
    relay.filterReply = (message) => {
      if (relay.target === restartedServer.udp) return message;
      relay.target = restartedServer.udp;
      return undefined;
    };
    expect(await expectRpcError(echo.ADD(2, 3))).toMatchObject({ code: "NODE_DOWN", mayHaveRun: true });
    expect(await echo.ADD(4, 5)).toBe(9);
  });

  test.each([
    ["verifier", 40, /verifier of the server's reply is invalid/],
    ["token", -8, /cannot create a security context/],
  ])("an altered %s in the reply to INIT fails the call before it is sent", async (_part, index, reason) => {
    const { echo, relay } = await connectClient("tcp");
    relay.filterReply = (message) => flipBit(message, index);
    const error = await expectRpcError(echo.ADD(2, 3));
    expect(error).toMatchObject({
      code: "AUTH_ERROR",
      mayHaveRun: false,
      reason: expect.stringMatching(reason),
    });
    expect(relay.countControls("DATA")).toBe(0);
    relay.filterReply = (message) => message;
    expect(await echo.ADD(2, 3)).toBe(5);
  });

  test.each([
    ["absent@localhost", /absent\/localhost@ICS.TEST not found in Kerberos database/],
    [KEYLESS_SERVICE, /keyless@localhost: the server rejected the credentials/],
  ])("the service name %s gives AUTH_ERROR", async (service, reason) => {
    const { echo, relay } = await connectClient("tcp", { service });
    const error = await expectRpcError(echo.ADD(2, 3));
    expect(error).toMatchObject({
      code: "AUTH_ERROR",
      mayHaveRun: false,
      reason: expect.stringMatching(reason),
    });
    expect(relay.calls.filter((call) => call.control !== "INIT")).toEqual([]);
  });

  test("a missing ticket gives AUTH_ERROR and sends nothing, until kinit", async () => {
    vi.stubEnv("KRB5CCNAME", `FILE:${kdc.directory}/later`);
    onTestFinished(() => void vi.unstubAllEnvs());
    const { echo, relay } = await connectClient("tcp");
    const error = await expectRpcError(echo.ADD(2, 3));
    expect(error).toMatchObject({ code: "AUTH_ERROR", mayHaveRun: false });
    expect(error.reason).toContain("No Kerberos credentials available");
    expect(relay.calls).toEqual([]);
    kdc.kinit("bob", { cacheName: "later" });
    expect(await echo.WHOAMI()).toBe("bob@ICS.TEST");
  });

  test("an expired ticket gives AUTH_ERROR", async () => {
    useTicket("alice", 3);
    const { echo } = await connectClient("tcp");
    await echo.ADD(1, 1);
    await vi.waitFor(
      async () => expect((await expectRpcError(echo.ADD(2, 3))).reason).toMatch(/expired/i),
      10_000,
    );
  });

  test("a KDC that does not answer blocks neither the event loop nor other calls", async () => {
    kdc.kinit();
    const { echo, node, relay } = await connectClient("tcp");
    process.kill(kdc.pid, "SIGSTOP");
    try {
      const error = await expectRpcError(echo.ADD(2, 3, { timeoutMs: 1000 }));
      expect(error.reason).toContain("is waiting for the KDC");
      expect(await node.client(ECHO_V1, relay.address).ADD(2, 3)).toBe(5);
    } finally {
      process.kill(kdc.pid, "SIGCONT");
    }
    expect(await echo.ADD(2, 3)).toBe(5);
  });
});
