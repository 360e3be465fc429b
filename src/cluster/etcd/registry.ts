import { isDeepStrictEqual } from "node:util";
import { checkNodeId } from "../../ics/client/remote-table.ts";
import type { Member, View } from "../../ics/common/events.ts";
import { getErrorMessage } from "../../util/text.ts";
import type { EtcdClient, KeyValue, WatchResult } from "./client.ts";
import { hasStatus, OUT_OF_RANGE } from "./response.ts";

/** Other nodes may have seen later views than this one before a rollback. A new offset skips those too. */
const OFFSET_MARGIN = 1_000_000_000;
const MAX_OFFSET = 2 ** 52;
const NO_LEASE = "0";

const encodeBase64 = (text: string): string => Buffer.from(text).toString("base64");
const decodeBase64 = (encoded = ""): string => Buffer.from(encoded, "base64").toString();

/** The cluster's keys at one revision. */
export interface Snapshot {
  readonly revision: number;
  readonly entries: ReadonlyMap<string, KeyValue>;
}

/**
 * How the local copy relates to etcd. `behind`: a watch can replay the difference. `compacted`: a watch cannot.
 * `diverged`: the copy is not in etcd's history, as after a restore from a backup.
 */
export type SyncState = "current" | "behind" | "compacted" | "diverged";

/**
 * A local copy of the keys `ics/CLUSTER/nodes/NUMBER` at one revision. A view's number is that revision plus
 * the value of `ics/CLUSTER/nodes.offset`, which exists only after a rollback of etcd. That key sorts directly
 * before the members' keys, so one range covers both.
 */
export class MemberRegistry {
  /** All events up to this revision have been applied. */
  revision = 0;
  private readonly etcd: EtcdClient;
  private readonly prefix: string;
  private readonly offsetKey: string;
  private readonly checkAddress: (address: string) => void;
  private readonly reportFault: (error: unknown) => void;
  private readonly entries = new Map<string, KeyValue>();
  private readonly members = new Map<string, Member>();

  constructor(
    etcd: EtcdClient,
    cluster: string,
    checkAddress: (address: string) => void,
    reportFault: (error: unknown) => void,
  ) {
    this.etcd = etcd;
    this.prefix = `ics/${cluster}/nodes/`;
    this.offsetKey = encodeBase64(`ics/${cluster}/nodes.offset`);
    this.checkAddress = checkAddress;
    this.reportFault = reportFault;
  }

  get view(): View {
    return {
      number: this.getViewNumber({ revision: this.revision, entries: this.entries }),
      members: [...this.members.values()].sort((left, right) => left.id - right.id),
    };
  }

  get range(): object {
    return { key: this.offsetKey, range_end: encodeBase64(this.prefix.replace(/\/$/, "0")) };
  }

  getViewNumber({ revision, entries }: Snapshot): number {
    return revision + parseOffset(entries.get(this.offsetKey));
  }

  /** Whether the member's key has the value and the lease that it was registered with. */
  isRegistered(member: Member, lease: string): boolean {
    const key = encodeBase64(this.prefix + member.id);
    return this.entries.get(key)?.lease === lease && isDeepStrictEqual(this.members.get(key), member);
  }

  /** Writes the member's key unless another lease holds it, and returns the revision of the write. */
  async registerMember(member: Member, lease: string, signal: AbortSignal): Promise<number | undefined> {
    // A key with no lease is absent or was written by an operator. After a lost response, it already has `lease`.
    return (
      (await this.writeMember(member, lease, signal, NO_LEASE)) ?? this.writeMember(member, lease, signal)
    );
  }

  /** Writes the member's key if `expectedLease` holds it, and returns the revision of the write. */
  writeMember(
    { id, ...record }: Member,
    lease: string,
    signal: AbortSignal,
    expectedLease = lease,
  ): Promise<number | undefined> {
    const entry = { key: encodeBase64(this.prefix + id), value: encodeBase64(JSON.stringify(record)), lease };
    return this.putIf({ target: "LEASE", lease: expectedLease }, entry, signal);
  }

  /** Makes the number of every later view exceed `viewNumber`, on all nodes. */
  async raiseOffset(viewNumber: number, signal: AbortSignal): Promise<void> {
    if (viewNumber + OFFSET_MARGIN > MAX_OFFSET) {
      throw new RangeError(
        `view number ${viewNumber} is too large to raise: delete the cluster's nodes.offset key, and restart its members`,
      );
    }
    const entry = { key: this.offsetKey, value: encodeBase64(String(viewNumber + OFFSET_MARGIN)) };
    for (;;) {
      const stored = (await this.readSnapshot(signal)).entries.get(this.offsetKey);
      if (parseOffset(stored) >= viewNumber) return;
      const condition = { target: "MOD", mod_revision: stored?.mod_revision ?? "0" };
      if (await this.putIf(condition, entry, signal)) return;
    }
  }

  /** Reads all keys at `revision`, by default the latest. */
  async readSnapshot(signal: AbortSignal, revision?: number): Promise<Snapshot> {
    const { header, kvs = [] } = await this.etcd.call("kv/range", { ...this.range, revision }, signal);
    return {
      revision: revision ?? Number(header.revision),
      entries: new Map(kvs.map((entry) => [entry.key, entry])),
    };
  }

  loadSnapshot({ revision, entries }: Snapshot): void {
    this.entries.clear();
    this.members.clear();
    for (const entry of entries.values()) this.setEntry(entry);
    this.revision = revision;
  }

  /** Reads are linearizable, so a lower revision means a rollback, and never a server that lags. */
  async checkSyncState(signal: AbortSignal): Promise<SyncState> {
    const latest = await this.readSnapshot(signal);
    if (latest.revision < this.revision) return "diverged";
    const isCurrent = isDeepStrictEqual(latest.entries, this.entries);
    try {
      const { entries } =
        latest.revision === this.revision ? latest : await this.readSnapshot(signal, this.revision);
      if (!isDeepStrictEqual(entries, this.entries)) return "diverged";
      return isCurrent ? "current" : "behind";
    } catch (error) {
      if (!hasStatus(error, OUT_OF_RANGE)) throw error;
      if (!isCurrent) return "compacted";
      this.revision = latest.revision;
      return "current";
    }
  }

  /** Yields the view after each new revision. etcd never splits the events of one revision across results. */
  *applyEvents({ events = [] }: WatchResult): Generator<View> {
    for (const [index, { type, kv }] of events.entries()) {
      if (Number(kv.mod_revision) <= this.revision) continue;
      this.entries.delete(kv.key);
      this.members.delete(kv.key);
      if (type !== "DELETE") this.setEntry(kv);
      if (events[index + 1]?.kv.mod_revision === kv.mod_revision) continue;
      this.revision = Number(kv.mod_revision);
      yield this.view;
    }
  }

  private async putIf(
    condition: object,
    entry: { readonly key: string },
    signal: AbortSignal,
  ): Promise<number | undefined> {
    const compare = [{ key: entry.key, result: "EQUAL", ...condition }];
    const success = [{ request_put: entry }];
    const { succeeded, header } = await this.etcd.call("kv/txn", { compare, success }, signal);
    return succeeded ? Number(header.revision) : undefined;
  }

  /** Every node ignores the same invalid keys, so their views still agree. */
  private setEntry(entry: KeyValue): void {
    const { key, value } = entry;
    this.entries.set(key, entry);
    if (key === this.offsetKey) return;
    const name = decodeBase64(key);
    const number = name.startsWith(this.prefix) ? name.slice(this.prefix.length) : "";
    try {
      const { address, incarnation } = JSON.parse(decodeBase64(value));
      if (!/^(0|[1-9]\d*)$/.test(number) || typeof incarnation !== "string" || !/^ics:/.test(address)) {
        throw new Error("expected a node number, an incarnation and an ics:// address");
      }
      this.checkAddress(address);
      this.members.set(key, { id: checkNodeId(Number(number)), address, incarnation });
    } catch (error) {
      this.reportFault(`invalid member key ${name}: ${getErrorMessage(error)}`);
    }
  }
}

/** An absent or invalid offset is 0 on every node. A valid one keeps a view's number a safe integer. */
function parseOffset(entry: KeyValue | undefined): number {
  const text = decodeBase64(entry?.value);
  return /^\d{1,16}$/.test(text) && Number(text) <= MAX_OFFSET ? Number(text) : 0;
}
