import { randomBytes } from "node:crypto";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { getNodeCommand, type RunningProcess } from "../testing/namespace.ts";
import { CONVERGENCE_MS } from "./check/keys.ts";
import { ENDPOINT, EtcdAdmin, type Keys } from "./etcd-admin.ts";
import {
  CONTROLLER_PROCESS,
  createRecorder,
  getTimestamp,
  type Recorder,
  readHistory,
  selectEntries,
} from "./history.ts";
import type { MemberOptions } from "./member.ts";
import { getIpAddress, ICS_PORT, type Network } from "./network.ts";
import { ETCD, type Fault, NODES } from "./plan.ts";
import { Random } from "./random.ts";

const STEP_TIMEOUT_MS = 30_000;
const CUT_ATTEMPTS = 10;
const RESTORE_ATTEMPTS = 5;
/** Long enough for every member to have received the latest revision. */
const PROPAGATION_MS = 400;

const hasAllNodes = ({ members }: Keys): boolean => members.length === NODES.length;
const getIncarnation = ({ members }: Keys, node: number): string | undefined =>
  members.find(({ id }) => id === node)?.incarnation;

interface HostProcess extends RunningProcess {
  readonly processNumber: number;
}

/** Settles like `promise`, or rejects after `STEP_TIMEOUT_MS`. */
function waitForStep<Result>(stepName: string, promise: Promise<Result>): Promise<Result> {
  const timeout = sleep(STEP_TIMEOUT_MS, undefined, { ref: false }).then(() => {
    throw new Error(`${stepName} timed out after ${STEP_TIMEOUT_MS} ms`);
  });
  return Promise.race([promise, timeout]);
}

/** Starts and stops etcd and the member processes, and injects faults into them. */
export class TestCluster {
  readonly record: Recorder;
  private readonly network: Network;
  private readonly directory: string;
  private readonly seed: number;
  private readonly random: Random;
  private readonly secret = randomBytes(16).toString("hex");
  private readonly processes = new Map<number, HostProcess>();
  private readonly etcd: EtcdAdmin;
  private dataDirectory: string;
  private processNumber = CONTROLLER_PROCESS;

  constructor(network: Network, directory: string, seed: number) {
    this.record = createRecorder(directory, CONTROLLER_PROCESS);
    this.network = network;
    this.directory = directory;
    this.etcd = new EtcdAdmin(network.getNamespace(ETCD), this.record);
    this.dataDirectory = join(directory, "etcd");
    this.seed = seed;
    this.random = new Random(`channels ${seed}`);
  }

  async start(): Promise<void> {
    await this.startProcess(ETCD);
    await Promise.all(NODES.map((node) => this.startProcess(node)));
  }

  /** Injects `fault` and then reverts it. The fault is recorded only if it had an effect. */
  async injectFault(fault: Fault): Promise<void> {
    const { kind, host, durationMs: holdMs } = fault;
    let hadEffect = true;
    if (kind === "freeze") await this.freezeProcess(fault);
    else if (kind === "one-way" || kind === "partition") hadEffect = await this.partitionNetwork(fault);
    else if (kind === "cut") hadEffect = await this.cutConnection(fault);
    else if (kind === "restore") hadEffect = await this.restoreBackup(fault);
    else if (kind === "compact") hadEffect = await this.compactDuringBrokenWatch(fault);
    else {
      await this.stopProcess(host, kind === "restart" ? "SIGTERM" : "SIGKILL");
      await sleep(holdMs);
      await this.startProcess(host);
    }
    if (hadEffect) this.record({ type: "injected", fault });
  }

  async stop(): Promise<void> {
    await this.etcd.observeKeys(CONVERGENCE_MS, hasAllNodes);
    this.record({ type: "stopping" });
    await Promise.all(NODES.map((node) => this.stopProcess(node, "SIGTERM")));
  }

  private async startProcess(host: number): Promise<void> {
    const namespace = this.network.getNamespace(host);
    const processNumber = ++this.processNumber;
    const command = host === ETCD ? this.getEtcdCommand() : this.getMemberCommand(host, processNumber);
    // `--pdeathsig` kills the child when the test controller exits, even on SIGKILL.
    const running = namespace.spawn(["setpriv", "--pdeathsig", "KILL", ...command]);
    this.processes.set(host, { ...running, processNumber });
    if (host === ETCD) await namespace.retryUntilSuccess(["sh", "-c", "ss -Hltn sport = :2379 | grep ."]);
    else await waitForStep(`the join of node ${host}`, running.readLine());
  }

  private getEtcdCommand(): string[] {
    const urls = [`--listen-client-urls=${ENDPOINT}`, `--advertise-client-urls=${ENDPOINT}`];
    // A short election lets etcd restart within a lease.
    const timing = ["--heartbeat-interval=20", "--election-timeout=200"];
    return ["etcd", `--data-dir=${this.dataDirectory}`, ...urls, ...timing];
  }

  private getMemberCommand(id: number, processNumber: number): string[] {
    const options: MemberOptions = {
      id,
      processNumber: processNumber,
      seed: this.seed,
      directory: this.directory,
      address: `ics://${getIpAddress(id)}:${ICS_PORT}`,
      endpoint: ENDPOINT,
      secret: this.secret,
    };
    return getNodeCommand(new URL("member.ts", import.meta.url), JSON.stringify(options));
  }

  private async stopProcess(host: number, signal: "SIGTERM" | "SIGKILL"): Promise<void> {
    const { child, exited, readLine, processNumber: targetProcess } = this.processes.get(host) as HostProcess;
    const wasAlive = child.kill(signal);
    const status = await waitForStep(`the exit of host ${host} on ${signal}`, exited);
    if (wasAlive && signal === "SIGKILL") this.record({ type: "killed", targetProcess });
    else if (wasAlive && status === 0) this.record({ type: "closed", targetProcess });
    else this.record({ type: "crashed", targetProcess, output: await readLine().catch(String) });
  }

  private async freezeProcess({ host, durationMs: holdMs }: Fault): Promise<void> {
    const { child, processNumber: targetProcess } = this.processes.get(host) as HostProcess;
    this.record({ type: "frozen", targetProcess });
    child.kill("SIGSTOP");
    await sleep(holdMs);
    child.kill("SIGCONT");
    this.record({ type: "thawed", targetProcess });
  }

  private async partitionNetwork({ kind, host, others, durationMs: holdMs }: Fault): Promise<boolean> {
    const dropInbound = () => [this.network.dropPackets(others, host)];
    const dropOutbound = () => others.map((other) => this.network.dropPackets([host], other));
    const directions =
      kind === "partition" ? [dropInbound, dropOutbound] : [holdMs % 2 ? dropInbound : dropOutbound];
    const unblockers = await Promise.all(directions.flatMap((direction) => direction()));
    await sleep(holdMs);
    return (await Promise.all(unblockers.map((unblock) => unblock()))).some((packets) => packets > 0);
  }

  /**
   * `host` restarts after the backup, so the backup holds its previous key and the other members' current leases.
   * The fault counts only if one of those members is not yet expelled when etcd responds again.
   */
  private async restoreBackup({ host, durationMs: holdMs }: Fault): Promise<boolean> {
    for (let attempt = 0; attempt < RESTORE_ATTEMPTS; attempt++) {
      const backup = await this.etcd.observeKeys(PROPAGATION_MS, hasAllNodes);
      if (!backup) return false;
      const backupTime = getTimestamp();
      this.dataDirectory = join(this.directory, `etcd-${this.processNumber}`);
      await this.etcd.createBackup(this.dataDirectory);
      await this.stopProcess(host, "SIGTERM");
      await sleep(holdMs);
      await this.startProcess(host);
      await this.etcd.observeKeys(PROPAGATION_MS, hasAllNodes);
      await this.stopProcess(ETCD, "SIGKILL");
      this.record({ type: "restored" });
      await this.startProcess(ETCD);
      await this.etcd.readKeys();
      const readyTime = getTimestamp();
      await this.etcd.observeKeys(
        CONVERGENCE_MS,
        (keys) => hasAllNodes(keys) && getIncarnation(keys, host) !== getIncarnation(backup, host),
      );
      const others = NODES.filter((node) => node !== host);
      if (others.some((node) => !this.wasExpelled(node, backupTime, readyTime))) return true;
    }
    return false;
  }

  /**
   * Blocks only the watch of `host`, whose lease is still renewed. Another node leaves, and etcd is compacted at
   * the revision of that delete, which is the revision at which the watch resumes.
   */
  private async compactDuringBrokenWatch({
    host,
    others: [leavingNode],
    durationMs: holdMs,
  }: Fault): Promise<boolean> {
    const before = await this.etcd.observeKeys(PROPAGATION_MS, hasAllNodes);
    if (!before) return false;
    const unblock = await this.network.dropRequests(host, ETCD, "POST /v3/watch");
    await this.network.resetConnections(host, ETCD);
    await this.stopProcess(leavingNode, "SIGTERM");
    const { revision, members } = await this.etcd.readKeys();
    await this.etcd.compact(revision);
    this.record({
      type: "compacted",
      members,
      targetProcess: (this.processes.get(host) as HostProcess).processNumber,
    });
    await sleep(PROPAGATION_MS + holdMs);
    const droppedCount = await unblock();
    await this.etcd.observeKeys(CONVERGENCE_MS, () => true);
    await this.startProcess(leavingNode);
    return droppedCount > 0 && revision > before.revision;
  }

  private wasExpelled(node: number, since: number, until: number): boolean {
    const { processNumber } = this.processes.get(node) as HostProcess;
    return selectEntries(readHistory(this.directory), "expelled").some(
      ({ process, at }) => process === processNumber && at > since && at < until,
    );
  }

  /** Drops the connection's packets before the reset, so that in-flight data is lost. */
  private async cutConnection({ host, durationMs: holdMs }: Fault): Promise<boolean> {
    for (let attempt = 0; attempt < CUT_ATTEMPTS; attempt++) {
      const channel = await this.network.pickChannel(host, this.random);
      const unblock = await this.network.dropPackets([host], channel.peer, `tcp sport ${channel.port}`);
      await sleep(holdMs);
      const wasEstablished = await this.network.resetChannel(host, channel);
      await unblock();
      if (wasEstablished) return true;
    }
    return false;
  }
}
