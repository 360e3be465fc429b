/** Checks the table "What a call gets" of docs/deploying.md, with libtirpc clients and the system's rpcbind. */
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test, vi } from "vitest";
import { runTool, TIRPC_INCLUDE } from "../../src/cli/icsctl/wirecheck/toolchain.ts";
import { createTempFile, ICSCTL } from "../../src/cli/testing/icsctl.ts";
import { describeInNamespace, Namespace, RPCBIND, type RunningProcess } from "../testing/namespace.ts";
import { RPCGEN } from "../testing/peers.ts";

const PORT = 4000;
const PROGRAM = 0x20001002;
const CANT_RECEIVE = "RPC: Unable to receive";
const NOT_RUN_ERRORS = [CANT_RECEIVE, "RPC: Unable to send"];
const POLLING = { timeout: 20_000, interval: 20 };
/** The argument of a call that prints the server's pid, and returns after SIGUSR2. */
const BLOCKING = -1;

let directory: string;

/** Returns the command of a server whose handler logs its argument, and returns the pid. */
function createServerCommand(...flags: string[]) {
  const log = createTempFile("log", "");
  const module = createTempFile(
    "handlers.mjs",
    `import { appendFileSync } from "node:fs";
     export const SIDE_V2 = {
       WORK(n) {
         appendFileSync(${JSON.stringify(log)}, n + "\\n");
         if (n !== ${BLOCKING}) return process.pid;
         return new Promise((resolve) => {
           process.once("SIGUSR2", () => resolve(process.pid));
           console.log(process.pid);
         });
       },
     };`,
  );
  return {
    command: [process.execPath, ICSCTL, "serve", module, "--idl", "src/testing/probe.x", ...flags],
    readLog: () => readFileSync(log, "utf8").split("\n").filter(Boolean).map(Number),
  };
}

function startClient(namespace: Namespace, protocol: string, port = PORT) {
  const { child, readLine } = namespace.spawn([join(directory, "client"), protocol, String(port)]);
  return (argument: number) => {
    child.stdin.write(`${argument}\n`);
    return readLine();
  };
}

/** Four clients call with distinct arguments, and repeat a call that fails. `stop` returns what they saw. */
function startLoad(namespace: Namespace, protocol: string) {
  const errors = new Set<string>();
  let callCount = 0;
  let errorCount = 0;
  let isStopped = false;
  const loops = Array.from({ length: 4 }, async () => {
    const call = startClient(namespace, protocol);
    while (!isStopped && callCount < 200_000) {
      const argument = ++callCount;
      let outcome = await call(argument);
      for (; !Number(outcome) && errorCount++ < 1000; outcome = await call(argument)) errors.add(outcome);
    }
  });
  return {
    /** Waits for several replies from now on. */
    async waitForReplies() {
      const expectedCount = callCount + 20;
      await vi.waitFor(() => expect(callCount).toBeGreaterThan(expectedCount), POLLING);
    },
    async stop() {
      isStopped = true;
      await Promise.all(loops);
      return {
        errors: [...errors],
        calledArguments: Array.from({ length: callCount }, (_, index) => index + 1),
      };
    },
  };
}

/** systemd-socket-activate execs its command, so a shell keeps the socket open between servers, as systemd does. */
async function startSupervisor(namespace: Namespace, command: string[], address = `127.0.0.1:${PORT}`) {
  const script = 'while read line; do setpriv --pdeathsig KILL "$@" & echo $!; wait $!; echo "exit $?"; done';
  const supervisor = namespace.spawn([
    "systemd-socket-activate",
    "-l",
    address,
    "sh",
    "-c",
    script,
    "sh",
    ...command,
  ]);
  await namespace.retryUntilSuccess(["sh", "-c", `ss -ltx | grep -F ${address}`]);
  return {
    readLine: supervisor.readLine,
    async startServer() {
      supervisor.child.stdin.write("\n");
      const pid = await supervisor.readLine();
      const address = await supervisor.readLine();
      expect(address).toContain("://");
      return { pid, address };
    },
  };
}

async function startServer(namespace: Namespace, command: string[], addressCount = 1) {
  const server = namespace.spawn(command);
  for (let index = 0; index < addressCount; index++) await server.readLine();
  return server;
}

async function stopServer({ child, exited }: RunningProcess) {
  child.kill("SIGTERM");
  expect(await exited).toBe(0);
}

async function listEntries(namespace: Namespace) {
  const lines = (await namespace.runChecked(["rpcinfo", "-p", "127.0.0.1"])).split("\n");
  const rows = lines
    .map((line) => line.trim().split(/\s+/))
    .filter(([program]) => program === String(PROGRAM));
  return rows.map(([, , protocol, port]) => `${protocol} ${port}`).sort();
}

const REQUIREMENTS = { ...RPCGEN, ...RPCBIND, "systemd-socket-activate": "systemd" };

describeInNamespace(REQUIREMENTS, "a new server process takes over", () => {
  beforeAll(() => {
    directory = mkdtempSync(join(tmpdir(), "ics-takeover-"));
    const args = [TIRPC_INCLUDE, "-o", "client", join(import.meta.dirname, "client.c"), "-ltirpc"];
    runTool("cc", args, { cwd: directory, purpose: "build the client" });
  });
  afterAll(() => rmSync(directory, { recursive: true }));

  test("fd://: a running call is answered, a new connection waits, and an idle one gets one error", async () => {
    const namespace = await Namespace.create();
    await namespace.startRpcbind();
    const { command, readLog } = createServerCommand("--listen", "fd://3", "--register");
    const supervisor = await startSupervisor(namespace, command);
    const [idle, busy] = [startClient(namespace, "tcp"), startClient(namespace, "tcp")];
    const activatingCall = idle(1);
    const previous = await supervisor.startServer();
    expect([await activatingCall, previous.address]).toEqual([previous.pid, `tcp://127.0.0.1:${PORT}`]);

    const runningCall = busy(BLOCKING);
    await supervisor.readLine();
    process.kill(Number(previous.pid), "SIGTERM");
    await namespace.retryUntilSuccess(["sh", "-c", "ss -t state close-wait | grep 127"]);
    process.kill(Number(previous.pid), "SIGUSR2");
    expect([await runningCall, await supervisor.readLine()]).toEqual([previous.pid, "exit 0"]);

    expect(await listEntries(namespace)).toEqual([`tcp ${PORT}`]);
    const waitingCall = startClient(namespace, "tcp", 0)(2);
    expect(await idle(3)).toBe(CANT_RECEIVE);
    const next = await supervisor.startServer();
    expect([await waitingCall, await idle(4)]).toEqual([next.pid, next.pid]);

    const killedCall = idle(BLOCKING);
    await supervisor.readLine();
    process.kill(Number(next.pid), "SIGKILL");
    expect([await killedCall, readLog()]).toEqual([CANT_RECEIVE, [1, BLOCKING, 2, 4, BLOCKING]]);
  });

  test.each([[[]], [["--workers", "2"]]])(
    "fd:// %j: under load, a repeated call runs once",
    async (flags) => {
      const namespace = await Namespace.create();
      const { command, readLog } = createServerCommand("--listen", "fd://3", ...flags);
      const supervisor = await startSupervisor(namespace, command);
      const load = startLoad(namespace, "tcp");
      const previous = await supervisor.startServer();
      await load.waitForReplies();
      process.kill(Number(previous.pid), "SIGTERM");
      expect(await supervisor.readLine()).toBe("exit 0");
      await supervisor.startServer();
      await load.waitForReplies();
      const { errors, calledArguments } = await load.stop();
      expect(NOT_RUN_ERRORS).toEqual(expect.arrayContaining(errors));
      expect(readLog().toSorted((a, b) => a - b)).toEqual(calledArguments);
    },
  );

  test("fd:// serves an inherited Unix socket, and leaves its file", async () => {
    const namespace = await Namespace.create();
    const path = "/run/side.sock";
    const supervisor = await startSupervisor(
      namespace,
      createServerCommand("--listen", "fd://3").command,
      path,
    );
    const callCommand = [
      process.execPath,
      ICSCTL,
      "call",
      `unix://${path}`,
      "SIDE_V2.WORK",
      "1",
      "--idl",
      "src/testing/probe.x",
    ];
    const output = namespace.runChecked(callCommand);
    const { pid, address } = await supervisor.startServer();
    expect([(await output).trim(), address]).toEqual([pid, "fd://3"]);
    process.kill(Number(pid), "SIGTERM");
    expect(await supervisor.readLine()).toBe("exit 0");
    await namespace.runChecked(["test", "-S", path]);
  });

  test("fd://: the primary exits with 1 once its last worker has died", async () => {
    const namespace = await Namespace.create();
    const { command } = createServerCommand("--listen", "fd://3", "--workers", "1");
    const supervisor = await startSupervisor(namespace, command);
    const call = startClient(namespace, "tcp")(1);
    await supervisor.startServer();
    process.kill(Number(await call), "SIGKILL");
    expect(await supervisor.readLine()).toBe("exit 1");
  });

  test.each(["tcp", "udp"])(
    "reusePort: under %s load, no call is lost and rpcbind stays right",
    async (protocol) => {
      const namespace = await Namespace.create();
      await namespace.startRpcbind();
      const listen = ["--listen", `tcp://0.0.0.0:${PORT}`, "--listen", `udp://0.0.0.0:${PORT}`];
      const { command, readLog } = createServerCommand(...listen, "--reuse-port", "--register");
      const previous = await startServer(namespace, command, 2);
      const load = startLoad(namespace, protocol);
      await load.waitForReplies();
      const next = await startServer(namespace, command, 2);
      await stopServer(previous);
      await load.waitForReplies();
      const { errors, calledArguments } = await load.stop();
      const log = readLog().toSorted((a, b) => a - b);
      if (protocol === "udp") {
        // A call may run twice, if this machine delays its reply beyond the client's resend interval.
        expect([errors, [...new Set(log)]]).toEqual([[], calledArguments]);
      } else {
        expect(NOT_RUN_ERRORS).toEqual(expect.arrayContaining(errors));
        expect(log).toEqual(calledArguments);
      }
      expect(await listEntries(namespace)).toEqual([`tcp ${PORT}`, `udp ${PORT}`]);
      expect(await startClient(namespace, protocol, 0)(0)).toBe(String(next.child.pid));
      await stopServer(next);
      expect(await listEntries(namespace)).toEqual([]);
    },
  );

  test("reusePort: the previous process answers its running call while the next one serves", async () => {
    const namespace = await Namespace.create();
    const { command } = createServerCommand("--listen", `tcp://:${PORT}`, "--reuse-port");
    const previous = await startServer(namespace, command);
    const idle = startClient(namespace, "tcp");
    await idle(1);
    const runningCall = startClient(namespace, "tcp")(BLOCKING);
    const previousPid = await previous.readLine();
    const next = await startServer(namespace, command);
    previous.child.kill("SIGTERM");
    await namespace.retryUntilSuccess(["sh", "-c", "ss -t state close-wait | grep 127"]);
    expect([await idle(2), await idle(3)]).toEqual([CANT_RECEIVE, String(next.child.pid)]);
    previous.child.kill("SIGUSR2");
    expect([await runningCall, await previous.exited]).toEqual([previousPid, 0]);
  });

  test.each([
    ["--register", "export const SIDE_V2 = { WORK: () => process.pid };", ["--register"]],
    [
      "node.register()",
      "export const SIDE_V2 = { WORK: () => process.pid }; export default (node) => node.register();",
      [],
    ],
  ])("--workers with %s keeps one rpcbind entry for each protocol", async (_name, source, flags) => {
    const namespace = await Namespace.create();
    await namespace.startRpcbind();
    const module = createTempFile("handlers.mjs", source);
    const serve = [
      process.execPath,
      ICSCTL,
      "serve",
      module,
      "--idl",
      "src/testing/probe.x",
      "--workers",
      "2",
    ];
    const primary = namespace.spawn([...serve, "--listen", "tcp://", "--listen", "udp://", ...flags]);
    const entries = [await primary.readLine(), await primary.readLine()].map((line) =>
      line.replace("://127.0.0.1:", " "),
    );
    const callUdp = startClient(namespace, "udp", 0);
    const stoppedPid = await callUdp(0);
    process.kill(Number(stoppedPid), "SIGTERM");
    await vi.waitFor(
      async () => expect(await callUdp(0)).toMatch(new RegExp(`^(?!${stoppedPid}$)\\d+$`)),
      POLLING,
    );
    expect(await listEntries(namespace)).toEqual(entries);
    expect(await startClient(namespace, "tcp", 0)(0)).toMatch(/^\d+$/);
    await stopServer(primary);
    expect(await listEntries(namespace)).toEqual([]);
  });
});
