import { spawn } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { ICSCTL, runIcsctl, startIcsctl } from "../../src/cli/testing/icsctl.ts";
import { startPair, waitUntil } from "../../src/testing/nodes.ts";
import { waitForProcess } from "../../src/testing/output.ts";
import { createCredentials } from "../../src/transport/onc/tls/testing/credentials.ts";
import { OPENSSL, TLS_LOOPBACK } from "../../src/transport/onc/tls/testing/peers.ts";
import { EXPECTED, setUpPrograms } from "../legacy/testing/scenario.ts";
import { createTempDirectory } from "../nfs/testing/processes.ts";
import { writeCapture } from "../pcap/testing/write-capture.ts";
import { describeInNamespace, getNodeCommand, Namespace, RPCBIND } from "../testing/namespace.ts";
import { describeWith, RPCGEN } from "../testing/peers.ts";

const IDL = ["--idl", join(import.meta.dirname, "../legacy")];
const HANDLERS = "export const LEGACY_V2 = { NEGATE: (n) => -n, LABEL: (text) => text };";

function writeFiles() {
  const directory = createTempDirectory({ ...createCredentials(), "handlers.mjs": HANDLERS });
  const createFlags = (...names) => names.flatMap((name) => [`--tls-${name}`, join(directory, name)]);
  return {
    directory,
    serverFlags: createFlags("cert", "key"),
    clientFlags: createFlags("ca"),
    mutualFlags: createFlags("ca", "cert", "key"),
  };
}

describeWith({ ...RPCGEN, ...OPENSSL }, "programs built with rpcgen and libtirpc", () => {
  const programs = setUpPrograms();

  test.each([
    ["with", IDL],
    ["without", []],
  ])(
    "get every result and error reply through two gateways over tls://, %s --idl",
    async (_name, idlFlags) => {
      const { mutualFlags } = writeFiles();
      const startGateway = (listen, target) =>
        startIcsctl(["gateway", "--listen", listen, "--to", target, ...mutualFlags, ...idlFlags]).nextLine();
      const serverGateway = await startGateway(TLS_LOOPBACK, (await programs.C.startServer()).tcp);
      expect(await programs.C.runClient(await startGateway("tcp://127.0.0.1:0", serverGateway))).toEqual(
        EXPECTED.tcp,
      );
    },
  );
});

describeWith(OPENSSL, "icsctl over tls://", () => {
  test("call, bench, compare and replay reach serve and mock", async () => {
    const { directory, serverFlags, clientFlags } = writeFiles();
    const recording = join(directory, "calls.jsonl");
    const startServer = (...args) => startIcsctl([...args, ...IDL, "--listen", TLS_LOOPBACK, ...serverFlags]);
    const runClient = async (...args) => {
      const { status, stdout, stderr } = await runIcsctl([...args, ...IDL, ...clientFlags]);
      expect([status, stderr]).toEqual([0, expect.not.stringContaining("handshake")]);
      return stdout;
    };
    const server = startServer("serve", join(directory, "handlers.mjs"), "--record", recording);
    const address = await server.nextLine();
    expect(await runClient("call", address, "NEGATE", "42")).toBe("-42\n");
    server.child.kill();
    await server.exited;

    const mockAddress = await startServer("mock", "--recording", recording).nextLine();
    expect(await runClient("call", mockAddress, "NEGATE", "42")).toBe("-42\n");
    await runClient("replay", recording, "--to", mockAddress);
    await runClient("bench", mockAddress, "NEGATE", "42", "--duration", "0.2");
    const secondAddress = await startServer("serve", join(directory, "handlers.mjs")).nextLine();
    await runClient(
      "compare",
      secondAddress,
      secondAddress.replace("127.0.0.1", "localhost"),
      "--procedure",
      "LABEL",
    );
  });

  test("a client without --tls-ca trusts the system's authorities", async () => {
    const { directory, serverFlags } = writeFiles();
    const address = await startIcsctl([
      "serve",
      join(directory, "handlers.mjs"),
      ...IDL,
      "--listen",
      TLS_LOOPBACK,
      ...serverFlags,
    ]).nextLine();
    const runCall = (env) => runIcsctl(["call", address, "NEGATE", "42", ...IDL], { env });
    // OpenSSL reads the system's authorities from SSL_CERT_FILE.
    expect(await runCall({ SSL_CERT_FILE: join(directory, "ca") })).toMatchObject({
      status: 0,
      stdout: "-42\n",
    });
    expect(await runCall({ NODE_TLS_REJECT_UNAUTHORIZED: "0" })).toMatchObject({
      status: 1,
      stderr: expect.stringContaining("unable to verify"),
    });
  });
});

describeWith(OPENSSL, "a tls:// client that does not close its node", () => {
  test("exits by itself, after delivering its one-way messages", async () => {
    const { ca, ...tls } = createCredentials();
    let messageCount = 0;
    const { address } = await startPair({ NOTE: () => void messageCount++ }, { listen: [TLS_LOOPBACK], tls });
    const [program, ...args] = getNodeCommand(
      new URL("../../src/testing/child.ts", import.meta.url),
      "messenger",
      address,
    );
    const env = { ...process.env, NODE_EXTRA_CA_CERTS: join(createTempDirectory({ ca }), "ca") };
    expect(await waitForProcess(spawn(program, args, { env }), "")).toMatchObject({ status: 0, stderr: "" });
    await waitUntil(() => messageCount === 20_000);
  });
});

describeInNamespace({ ...OPENSSL, ...RPCBIND, dumpcap: "wireshark-common" }, "tls:// with rpcbind", () => {
  test("rpcinfo reaches procedure 0, a client looks the port up, and pcap counts the connection as TLS", async () => {
    const { directory, serverFlags, clientFlags } = writeFiles();
    const path = join(directory, "tls.pcapng");
    const argument = "a confidential argument";
    const host = await Namespace.create();
    await host.startRpcbind();
    const serve = [
      "serve",
      join(directory, "handlers.mjs"),
      ...IDL,
      "--listen",
      "tls://127.0.0.1:4000",
      "--register",
    ];
    await host.spawn(getNodeCommand(ICSCTL, ...serve, ...serverFlags)).readLine();
    expect(await host.runChecked(["rpcinfo", "-t", "127.0.0.1", String(0x2000_1101)])).toContain(
      "version 2 ready",
    );

    await writeCapture(host, path, async () => {
      const call = [
        "call",
        "tls://localhost",
        "LABEL",
        JSON.stringify(argument),
        "1",
        "2",
        ...IDL,
        ...clientFlags,
      ];
      expect(await host.runChecked(getNodeCommand(ICSCTL, ...call))).toContain(argument);
    });

    expect(readFileSync(path).includes(argument)).toBe(false);
    const { status, stdout, stderr } = await runIcsctl(["pcap", path, ...IDL]);
    expect(status).toBe(0);
    expect(stderr).toMatch(/^ +1 +TLS connections$/m);
    expect(stderr).not.toContain("malformed");
    expect(stdout).not.toContain("LABEL");
  });
});
