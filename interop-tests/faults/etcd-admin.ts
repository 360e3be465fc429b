import { setTimeout as sleep } from "node:timers/promises";
import type { Member } from "../../src/ics/common/events.ts";
import type { Namespace } from "../testing/namespace.ts";
import { getTimestamp, type Recorder } from "./history.ts";
import { getIpAddress } from "./network.ts";
import { ETCD } from "./plan.ts";

export const ENDPOINT = `http://${getIpAddress(ETCD)}:2379`;

const PREFIX = "ics/default/nodes/";
const POLL_MS = 200;
const OBSERVATION_TIMEOUT_MS = 30_000;
const ETCDCTL = ["env", "ETCDCTL_API=3", "etcdctl", `--endpoints=${ENDPOINT}`, "--write-out=json"];

/** The membership keys at one revision. */
export interface Keys {
  readonly revision: number;
  readonly members: readonly Member[];
}

interface RangeResponse {
  readonly header: { readonly revision: number };
  readonly kvs?: readonly { readonly key: string; readonly value: string }[];
}

const decodeBase64 = (encoded: string): string => Buffer.from(encoded, "base64").toString();

/** Operates etcd with `etcdctl`, independently of the client under test. */
export class EtcdAdmin {
  private readonly namespace: Namespace;
  private readonly record: Recorder;

  constructor(namespace: Namespace, record: Recorder) {
    this.namespace = namespace;
    this.record = record;
  }

  async readKeys(): Promise<Keys> {
    const { header, kvs = [] }: RangeResponse = JSON.parse(
      await this.namespace.retryUntilSuccess([...ETCDCTL, "get", "--prefix", PREFIX]),
    );
    const members = kvs.map(({ key, value }): Member => {
      const { address, incarnation } = JSON.parse(decodeBase64(value));
      return { id: Number(decodeBase64(key).slice(PREFIX.length)), address, incarnation };
    });
    return { revision: header.revision, members };
  }

  /**
   * Polls until keys that satisfy `isExpected` have been unchanged for `stableMs`, and records each interval
   * without a change. Returns undefined on timeout. Call it only while no fault is active.
   */
  async observeKeys(stableMs: number, isExpected: (keys: Keys) => boolean): Promise<Keys | undefined> {
    const deadline = getTimestamp() + OBSERVATION_TIMEOUT_MS;
    let keys = await this.readKeys();
    let since = getTimestamp();
    while (getTimestamp() < deadline) {
      await sleep(POLL_MS);
      const until = getTimestamp();
      const current = await this.readKeys();
      if (current.revision !== keys.revision) [keys, since] = [current, getTimestamp()];
      else {
        this.record({ type: "keys", members: keys.members, since, until });
        if (until - since >= stableMs && isExpected(keys)) return keys;
      }
    }
    return undefined;
  }

  /** Saves a snapshot, and restores it into a new `dataDirectory`. */
  async createBackup(dataDirectory: string): Promise<void> {
    const snapshot = `${dataDirectory}.db`;
    await this.namespace.runChecked([...ETCDCTL, "snapshot", "save", snapshot]);
    await this.namespace.runChecked([
      ...ETCDCTL,
      "snapshot",
      "restore",
      snapshot,
      `--data-dir=${dataDirectory}`,
    ]);
  }

  async compact(revision: number): Promise<void> {
    await this.namespace.runChecked([...ETCDCTL, "compaction", "--physical", String(revision)]);
  }
}
