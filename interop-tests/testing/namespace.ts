/** An isolated host for programs that bind wildcard addresses or port 111, or that broadcast. */

import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { onTestFinished } from "vitest";
import { createLineReader, type ProcessResult, waitForProcess } from "../../src/testing/output.ts";
import { describeIf, describeWith, type Requirements } from "./peers.ts";

const ROOT = join(import.meta.dirname, "../..");
const NAMESPACES: Requirements = {
  unshare: "util-linux",
  nsenter: "util-linux",
  setpriv: "util-linux",
  mount: "mount",
  ip: "iproute2",
};
const READY_TIMEOUT_MS = 30_000;

export const RPCBIND: Requirements = { rpcbind: "rpcbind", rpcinfo: "rpcbind" };

/** `describeWith` for tests that create namespaces, which requires root. */
export function describeInNamespace(requirements: Requirements, name: string, body: () => void): void {
  if (process.getuid?.() === 0) describeWith({ ...NAMESPACES, ...requirements }, name, body);
  else describeIf(false, "run as root, which network namespaces require", name, body);
}

export interface RunningProcess {
  readonly child: ChildProcessWithoutNullStreams;
  /** Resolves with the exit status. */
  readonly exited: Promise<number | null>;
  /** Resolves with the next line of standard output. At end of output, rejects with the text of standard error. */
  readLine(): Promise<string>;
}

/** Returns the command line that runs `script`, which may be TypeScript, with Node. */
export function getNodeCommand(script: URL | string, ...args: string[]): string[] {
  const path = script instanceof URL ? fileURLToPath(script) : script;
  return [process.execPath, path, ...args];
}

/** A network and mount namespace with loopback up and an empty `/run`. Programs start in the project's root. */
export class Namespace {
  private readonly children: ChildProcessWithoutNullStreams[] = [];
  private holderPid = 0;

  /** Creates a namespace and passes its `close` function to `registerCleanup`, which defaults to `onTestFinished`. */
  static async create(
    registerCleanup: (close: () => Promise<void>) => void = onTestFinished,
  ): Promise<Namespace> {
    const namespace = new Namespace();
    registerCleanup(() => namespace.close());
    const setUp = "ip link set lo up && mount -t tmpfs tmpfs /run && echo ready && exec cat";
    const holder = wrapProcess(namespace.spawnChild(["unshare", "--net", "--mount", "sh", "-c", setUp]));
    await holder.readLine();
    namespace.holderPid = holder.child.pid as number;
    return namespace;
  }

  /** The process ID that identifies this namespace in `ip link ... netns`. */
  get pid(): number {
    return this.holderPid;
  }

  /** Starts `command`, which is killed when the namespace is closed. */
  spawn(command: readonly string[]): RunningProcess {
    return wrapProcess(this.spawnInside(command));
  }

  /** Runs `command` with `input` as standard input, and waits for its exit. */
  run(command: readonly string[], input = ""): Promise<ProcessResult> {
    return waitForProcess(this.spawnInside(command), input);
  }

  /** Runs `command` and returns its standard output. Throws if the exit status is not 0. */
  async runChecked(command: readonly string[]): Promise<string> {
    const { status, stdout, stderr } = await this.run(command);
    if (status !== 0)
      throw new Error(`${command.join(" ")} exited with status ${status}: ${stdout}${stderr}`);
    return stdout;
  }

  /**
   * Retries `command` until it exits with 0, for up to `READY_TIMEOUT_MS`. For servers that do not report
   * readiness.
   */
  async retryUntilSuccess(command: readonly string[]): Promise<string> {
    const deadline = Date.now() + READY_TIMEOUT_MS;
    while (Date.now() < deadline) {
      const { status, stdout } = await this.run(command);
      if (status === 0) return stdout;
      await sleep(20);
    }
    return this.runChecked(command);
  }

  /** Starts the system's rpcbind, and waits until it responds to rpcinfo. */
  async startRpcbind(): Promise<RunningProcess> {
    const rpcbind = this.spawn(["sh", "-c", "mkdir -p /run/rpcbind && exec rpcbind -f"]);
    await this.retryUntilSuccess(["rpcinfo", "-p", "127.0.0.1"]);
    return rpcbind;
  }

  /**
   * Connects two namespaces with a veth pair, named `eth0` at both ends. Addresses are in CIDR form, such as
   * `10.9.0.1/24`.
   */
  async connect(address: string, other: Namespace, otherAddress: string): Promise<void> {
    await this.runChecked(`ip link add eth0 type veth peer name eth0 netns ${other.holderPid}`.split(" "));
    const getLinkUpCommand = (own: string) => [
      "sh",
      "-c",
      `ip address add ${own} brd + dev eth0 && ip link set eth0 up`,
    ];
    await Promise.all([
      this.runChecked(getLinkUpCommand(address)),
      other.runChecked(getLinkUpCommand(otherAddress)),
    ]);
    // The kernel may take a second to report the carrier, and Node lists no interface without it.
    await Promise.all(
      [this, other].map((end) => end.retryUntilSuccess(["sh", "-c", "ip link show eth0 | grep 'state UP'"])),
    );
  }

  async close(): Promise<void> {
    const alive = this.children.filter((child) => child.exitCode === null && child.signalCode === null);
    await Promise.all(alive.map((child) => child.kill("SIGKILL") && once(child, "exit")));
  }

  private spawnInside(command: readonly string[]): ChildProcessWithoutNullStreams {
    return this.spawnChild([
      "nsenter",
      `--target=${this.holderPid}`,
      "--net",
      "--mount",
      `--wd=${ROOT}`,
      ...command,
    ]);
  }

  private spawnChild([program, ...args]: readonly string[]): ChildProcessWithoutNullStreams {
    const child = spawn(program, args);
    // Ignore EPIPE: a program may exit without reading its standard input.
    child.stdin.on("error", () => {});
    this.children.push(child);
    return child;
  }
}

function wrapProcess(child: ChildProcessWithoutNullStreams): RunningProcess {
  return {
    child,
    exited: once(child, "exit").then(([status]) => status),
    readLine: createLineReader(child, text(child.stderr)),
  };
}
