import { Namespace } from "../testing/namespace.ts";
import type { Random } from "./random.ts";

export const ICS_PORT = 7001;

export const getIpAddress = (host: number): string => `10.9.0.${host}`;

/** A connection from a node's `port` to the node `peer`. */
interface Channel {
  readonly port: number;
  readonly peer: number;
}

/** One network namespace for each host, and one for the bridge that connects them. No command runs outside these. */
export class Network {
  private readonly hosts = new Map<number, Namespace>();

  static async create(
    hosts: readonly number[],
    registerCleanup: (close: () => Promise<void>) => void,
  ): Promise<Network> {
    const network = new Network();
    const bridgeNamespace = await Namespace.create(registerCleanup);
    await bridgeNamespace.runChecked([
      "sh",
      "-c",
      "ip link add name bridge0 type bridge && ip link set dev bridge0 up",
    ]);
    for (const host of hosts) {
      const namespace = await Namespace.create(registerCleanup);
      network.hosts.set(host, namespace);
      const addVethPair = `ip link add name port${host} type veth peer name eth0 netns ${namespace.pid}`;
      await bridgeNamespace.runChecked([
        "sh",
        "-c",
        `${addVethPair} && ip link set dev port${host} master bridge0 up`,
      ]);
      await namespace.runChecked([
        "sh",
        "-c",
        `ip address add ${getIpAddress(host)}/24 dev eth0 && ip link set eth0 up`,
      ]);
    }
    return network;
  }

  getNamespace(host: number): Namespace {
    return this.hosts.get(host) as Namespace;
  }

  /**
   * Drops packets from the hosts `from` to host `to`, optionally only those that satisfy the nftables expression
   * `match`. The rule is on the receiver, so the sender's kernel gets no error. Returns a function that removes
   * the rule and returns the dropped packet count.
   */
  async dropPackets(from: readonly number[], to: number, match = ""): Promise<() => Promise<number>> {
    const runNft = (script: string): Promise<string> => this.getNamespace(to).runChecked(["nft", script]);
    const rule = `ip saddr { ${from.map(getIpAddress).join(", ")} } ${match} counter drop`;
    await runNft(`table ip faults { chain arrivals { type filter hook input priority 0; ${rule}; }; }`);
    return async () => {
      const listing = await runNft("list table ip faults");
      await runNft("delete table ip faults");
      return Number(/packets (\d+)/.exec(listing)?.[1]);
    };
  }

  /** Like `dropPackets`, for TCP segments whose payload starts with `prefix`, of at most 16 bytes. */
  dropRequests(from: number, to: number, prefix: string): Promise<() => Promise<number>> {
    const match = `meta l4proto tcp @ih,0,${8 * prefix.length} 0x${Buffer.from(prefix).toString("hex")}`;
    return this.dropPackets([from], to, match);
  }

  /** Resets every connection from `host` to `peer`. */
  async resetConnections(host: number, peer: number): Promise<void> {
    await this.getNamespace(host).runChecked([
      "ss",
      "-HKtn",
      "state",
      "established",
      "dst",
      getIpAddress(peer),
    ]);
  }

  /** Returns a random outbound ICS connection of `host`, waiting until one exists. */
  async pickChannel(host: number, random: Random): Promise<Channel> {
    const list = `ss -Htn state established dport = :${ICS_PORT} | grep .`;
    const lines = (await this.getNamespace(host).retryUntilSuccess(["sh", "-c", list])).trim().split("\n");
    const [, port, peer] = /:(\d+)\s+[\d.]+\.(\d+):/.exec(random.pickElement(lines)) ?? [];
    return { port: Number(port), peer: Number(peer) };
  }

  /** Resets a connection. Returns true if the connection was still established. */
  async resetChannel(host: number, { port, peer }: Channel): Promise<boolean> {
    const command = `ss -HKtn state established sport = :${port} dst ${getIpAddress(peer)}:${ICS_PORT}`;
    return (await this.getNamespace(host).runChecked(command.split(" "))).trim() !== "";
  }
}
