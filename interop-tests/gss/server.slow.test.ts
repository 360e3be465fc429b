import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { duplexPair } from "node:stream";
import { afterAll, beforeAll, describe, expect, test, vi } from "vitest";
import { createTempFile, runIcsctl, startIcsctl } from "../../src/cli/testing/icsctl.ts";
import { createNode } from "../../src/index.ts";
import { ICS_NODE } from "../../src/inspection/inspection.gen.ts";
import { createMemoryAddress, createRange, expectRpcError, startNode } from "../../src/testing/nodes.ts";
import { createCredentials } from "../../src/transport/onc/tls/testing/credentials.ts";
import { type Kdc, KEYLESS_SERVICE, SECOND_SERVICE, SERVICE, startKdc } from "../testing/kdc.ts";
import { describeWith } from "../testing/peers.ts";
import { ECHO_V1 } from "./echo.gen.ts";
import { buildGssPeers, GSS_PEERS, PROTECTIONS } from "./testing/c-peers.ts";
import { startEchoServer } from "./testing/echo-server.ts";

vi.setConfig({ testTimeout: 20_000 });

const ALICE = "alice@ICS.TEST";
const SUCCESS = { add: "5", whoami: ALICE, echo: "equal" };
const TOO_WEAK = { code: "AUTH_ERROR", authStatus: 5, mayHaveRun: false };
const IDL_FLAGS = ["--idl", join(import.meta.dirname, "echo.x")];
const SERVER_FLAGS = ["--listen", "tcp://127.0.0.1:0", "--accept-gss", SERVICE];
const NULL_V1 = {
  ...ECHO_V1,
  procedures: { PING: { ...ECHO_V1.procedures.WHOAMI, number: 0, decodeResult() {} } },
};

describeWith({ ...GSS_PEERS, openssl: "openssl" }, "a server with the option gss", () => {
  let kdc: Kdc;
  let peers: ReturnType<typeof buildGssPeers>;
  beforeAll(async () => {
    kdc = await startKdc();
    peers = buildGssPeers();
  });
  afterAll(async () => {
    peers.remove();
    await kdc.stop();
  });

  const getAddress = (scheme: string) =>
    ({ unix: `unix://${kdc.directory}/${crypto.randomUUID()}`, memory: createMemoryAddress() })[scheme] ??
    scheme;

  describe.each(PROTECTIONS)("with %s", (protection) => {
    test.each([
      ["tcp", 1],
      // libtirpc protects no body larger than its send buffer, also with its own server.
      ["tcp", protection === "authentication" ? 2 ** 20 : 250_000],
      ["udp", 60_001],
    ])(
      "libtirpc's client calls over %s with %i bytes, and destroys its context",
      async (scheme, byteCount) => {
        const { address, runs, node } = await startEchoServer(scheme);
        expect(await peers.runClient(address, protection, { byteCount })).toEqual(SUCCESS);
        expect(runs).toEqual([ALICE, ALICE, ALICE]);
        expect(node.ics.authenticator.acceptor.established.size).toBe(0);
      },
    );
  });

  describe.each(PROTECTIONS)("our client with %s", (protection) => {
    const createClient = async (address: string) =>
      (await startNode()).client(ECHO_V1, address, { auth: { gss: { service: SERVICE, protection } } });

    test.each(["tcp", "udp", "unix"])(
      "has 1,000 calls in flight over %s, and each runs once",
      async (scheme) => {
        const allRunning = Promise.withResolvers<void>();
        let runCount = 0;
        const ADD = (a, b) => {
          if (++runCount === 1000) allRunning.resolve();
          return allRunning.promise.then(() => a + b);
        };
        const { address } = await startEchoServer(getAddress(scheme), { handlers: { ADD } });
        const echo = await createClient(address);
        expect(await Promise.all(createRange(1000).map((index) => echo.ADD(index, 0)))).toEqual(
          createRange(1000),
        );
        expect([runCount, await echo.WHOAMI()]).toEqual([1000, ALICE]);
      },
    );

    test("echoes 1 MiB", async () => {
      const bytes = randomBytes(2 ** 20);
      const echo = await createClient((await startEchoServer("tcp")).address);
      expect(bytes.equals(await echo.ECHO(bytes))).toBe(true);
    });
  });

  test("libtirpc's client gets no context for another service, even one of the same keytab", async () => {
    const { address, runs } = await startEchoServer("tcp");
    for (const service of [SECOND_SERVICE, KEYLESS_SERVICE])
      expect(await peers.runClient(address, "privacy", { service })).toEqual({ context: "failed" });
    expect(runs).toEqual([]);
  });

  test("createNode rejects a service without a key, and invalid options", async () => {
    await expect(createNode({ gss: { service: KEYLESS_SERVICE } })).rejects.toThrow(
      /gss.service keyless@localhost has no usable key in FILE:.*server.keytab/,
    );
    const invalidOptions = [
      null,
      false,
      "nfs",
      {},
      { service: "" },
      { service: SERVICE, minProtection: "krb5p" },
      { service: SERVICE, protection: "privacy" },
    ];
    for (const gss of invalidOptions) await expect(createNode({ gss })).rejects.toThrow(TypeError);
  });

  describe.each(["tcp", "udp", "unix", "ics", "memory"])("over %s, a call without Kerberos", (scheme) => {
    test("is too weak, except for procedure 0", async () => {
      const { address, runs } = await startEchoServer(getAddress(scheme));
      const app = await startNode();
      for (const auth of [undefined, { uid: 0 }])
        expect(await expectRpcError(app.client(ECHO_V1, address, { auth }).ADD(2, 3))).toMatchObject(
          TOO_WEAK,
        );
      await app.client(NULL_V1, address).PING();
      expect(runs).toEqual([]);
    });

    test('runs with no principal under minProtection "none"', async () => {
      const { address, runs } = await startEchoServer(getAddress(scheme), { gss: { minProtection: "none" } });
      expect(await (await startNode()).client(ECHO_V1, address, { auth: { uid: 0 } }).ADD(2, 3)).toBe(5);
      expect(runs).toEqual([undefined]);
    });
  });

  test("a node's call to itself, and one on an accepted stream, are too weak", async () => {
    const { node } = await startEchoServer("tcp", { id: 1 });
    const [near, far] = duplexPair();
    node.accept(far);
    for (const client of [node.client(ECHO_V1, 1), (await startNode()).client(ECHO_V1, near)])
      expect(await expectRpcError(client.ADD(2, 3))).toMatchObject(TOO_WEAK);
  });

  test("over tls://, a call needs Kerberos too", async () => {
    const { ca, cert, key } = createCredentials();
    const { address, runs } = await startEchoServer("tls", { tls: { cert, key } });
    const echo = (await startNode({ tls: { ca } })).client(ECHO_V1, address);
    expect(await expectRpcError(echo.ADD(2, 3))).toMatchObject(TOO_WEAK);
    expect(await echo.WHOAMI({ auth: { gss: { service: SERVICE } } })).toBe(ALICE);
    expect(runs).toEqual([ALICE]);
  });

  test("the inspection service remains available over ics://", async () => {
    const { address } = await startEchoServer("ics");
    expect(await (await startNode()).client(ICS_NODE, address).DESCRIBE()).toMatchObject([
      { name: "ECHO_V1" },
    ]);
  });

  test("icsctl gateway puts Kerberos in front of a plaintext server, and passes no identity on", async () => {
    const identities: unknown[] = [];
    const backend = await startNode({ listen: ["tcp://127.0.0.1:0"] });
    backend.serve(ECHO_V1, {
      ADD: (a, b, { auth, principal }) => identities.push({ auth, principal }) && a + b,
      ECHO: (bytes) => bytes,
      WHOAMI: () => "nobody",
    });
    const flags = ["--to", backend.addresses[0], ...SERVER_FLAGS, "--min-protection", "privacy"];
    const address = await startIcsctl(["gateway", ...flags]).nextLine();
    expect(await peers.runClient(address, "privacy", { byteCount: 200_000 })).toEqual({
      ...SUCCESS,
      whoami: "nobody",
    });
    expect((await peers.runClient(address, "integrity")).add).toBe("status 7, auth_stat 5");
    const plainCall = (await startNode()).client(ECHO_V1, address, { auth: { uid: 0 } }).ADD(2, 3);
    expect(await expectRpcError(plainCall)).toMatchObject(TOO_WEAK);
    expect(identities).toEqual([{ auth: undefined, principal: undefined }]);
  });

  test("icsctl serve and mock accept Kerberos, and --record omits the control messages", async () => {
    const source =
      "export const ECHO_V1 = { ADD: (a, b) => a + b, ECHO: (b) => b, WHOAMI: (c) => c.principal };";
    const recording = join(kdc.directory, "calls.jsonl");
    const server = startIcsctl([
      "serve",
      createTempFile("handlers.mjs", source),
      ...IDL_FLAGS,
      ...SERVER_FLAGS,
      "--record",
      recording,
    ]);
    expect(await peers.runClient(await server.nextLine(), "privacy")).toEqual(SUCCESS);
    server.child.kill();
    await server.exited;
    expect(readFileSync(recording, "utf8").match(/(?<="procedure":)\d+/g)).toEqual(["2", "3", "1"]);
    const address = await startIcsctl([
      "mock",
      ...IDL_FLAGS,
      ...SERVER_FLAGS,
      "--recording",
      recording,
    ]).nextLine();
    expect(await peers.runClient(address, "integrity")).toEqual(SUCCESS);
    expect(await expectRpcError((await startNode()).client(ECHO_V1, address).ADD(2, 3))).toMatchObject(
      TOO_WEAK,
    );
  });

  test.each([
    [["--min-protection", "privacy"], "--min-protection requires --accept-gss"],
    [["--accept-gss", SERVICE], "--accept-gss requires an ONC RPC address"],
    [["--listen", "tcp://127.0.0.1:0", "--accept-gss", KEYLESS_SERVICE], "has no usable key"],
  ])("icsctl mock %j fails", async (flags, message) => {
    const { status, stderr } = await runIcsctl(["mock", ...IDL_FLAGS, ...flags]);
    expect(stderr).toContain(message);
    expect(status).not.toBe(0);
  });
});
