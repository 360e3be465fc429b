import { setTimeout as sleep } from "node:timers/promises";
import type { Member, View } from "../../ics/common/events.ts";
import { getMonotonicMs } from "../../util/clock.ts";
import { getErrorMessage } from "../../util/text.ts";
import { checkOptionNames, type OptionNames } from "../../util/validate-options.ts";
import type { Membership, MembershipListener } from "../membership.ts";
import { type EtcdAccess, EtcdClient } from "./client.ts";
import { Lease } from "./lease.ts";
import { MemberRegistry } from "./registry.ts";
import { hasStatus, INVALID_ARGUMENT, PERMISSION_DENIED } from "./response.ts";

/** The `etcd` option of `createNode`. */
export interface EtcdOptions extends EtcdAccess {
  /** The cluster's name, which separates clusters that share one etcd. Default `default`. */
  readonly cluster?: string | undefined;
  /** The lease TTL. A member survives an etcd outage of up to 80% of it. Default 10 s; from 2 s to 24 hours. */
  readonly leaseMs?: number | undefined;
  /** The address that other members connect to. Defaults to this node's first `ics://` address. */
  readonly advertise?: string | undefined;
}

const OPTIONS: OptionNames<EtcdOptions> = {
  endpoints: true,
  tls: true,
  username: true,
  password: true,
  cluster: true,
  leaseMs: true,
  advertise: true,
};

const MIN_LEASE_MS = 2000;
const MAX_LEASE_MS = 86_400_000;
const RETRY_MS = 250;

function waitForRetry(signal: AbortSignal): Promise<void> {
  return sleep(RETRY_MS * (0.5 + Math.random()), undefined, { signal, ref: false }).catch(() => {});
}

/** Consistent membership through etcd: each member holds a lease, and the revision numbers the views. */
export class EtcdMembership implements Membership {
  readonly defaultAddress = "ics://";
  private readonly etcd: EtcdClient;
  private readonly leaseMs: number;
  private readonly advertise: string | undefined;
  private readonly registry: MemberRegistry;
  private node!: MembershipListener;
  /** Aborts when the current term as a member or watcher ends. */
  private term = new AbortController();
  private lease: Lease | undefined;
  private self: Member | undefined;
  private lastViewNumber = 0;
  /** When the registry was first found to be behind etcd at this revision. */
  private stall: { readonly revision: number; readonly since: number } | undefined;
  private hasLeft = false;

  /** `checkAddress` throws for an invalid address. */
  constructor(options: EtcdOptions, checkAddress: (address: string) => void) {
    checkOptionNames("etcd option", options, OPTIONS);
    const { cluster = "default", leaseMs = 10_000, advertise } = options;
    if (!/^[\w.-]{1,128}$/.test(cluster)) {
      throw new TypeError(
        `etcd.cluster must have 1 to 128 letters, digits, '_', '.' or '-', not ${JSON.stringify(cluster)}`,
      );
    }
    if (!(leaseMs >= MIN_LEASE_MS && leaseMs <= MAX_LEASE_MS)) {
      throw new RangeError(`etcd.leaseMs must be from ${MIN_LEASE_MS} to ${MAX_LEASE_MS}, not ${leaseMs}`);
    }
    if (advertise !== undefined) checkAddress(advertise);
    this.etcd = new EtcdClient(options, Math.ceil(leaseMs / 4));
    this.leaseMs = leaseMs;
    this.advertise = advertise;
    this.registry = new MemberRegistry(this.etcd, cluster, checkAddress, (error) =>
      this.node.reportFault(error),
    );
  }

  async join(node: MembershipListener): Promise<void> {
    this.node = node;
    await this.startTerm();
    this.maintainMembership();
  }

  async leave(): Promise<void> {
    this.hasLeft = true;
    this.term.abort();
    // If etcd is unreachable, the lease expires after its TTL.
    await this.lease?.revoke().catch(() => {});
  }

  private async startTerm(): Promise<void> {
    const { node, registry } = this;
    const term = new AbortController();
    const { signal } = term;
    this.term = term;
    if (node.id === undefined) return this.loadView(signal);
    this.self = { id: node.id, address: this.getOwnAddress(), incarnation: node.incarnation };
    if (this.lease) {
      if ((await registry.checkSyncState(signal)) === "diverged") {
        await registry.raiseOffset(this.lastViewNumber, signal);
      }
      // A restarted etcd resets the TTL of every lease, so the previous lease would keep this node's key.
      await this.lease.revoke(signal);
    }
    const lease = await Lease.grant(this.etcd, this.leaseMs, signal);
    this.lease = lease;
    const revision = await registry.registerMember(this.self, lease.id, signal);
    if (revision === undefined) {
      throw new Error(
        `node ${node.id} is already a member; if that process has exited, wait for its lease to expire (etcd.leaseMs)`,
      );
    }
    await this.loadView(signal, revision);
    // Messages that were queued during an expulsion must run after the microtask that emits `view`.
    await Promise.resolve();
    if (!signal.aborted) node.setLease(lease.validUntil);
    lease.keepAlive(term, () => node.setLease(lease.validUntil));
  }

  /** Tracks the views, and rejoins after each expulsion. */
  private async maintainMembership(): Promise<void> {
    while (!this.hasLeft) {
      const { signal } = this.term;
      await this.trackViews(signal);
      if (this.hasLeft) return;
      this.node.expel(getErrorMessage(signal.reason));
      for (let reported = ""; !this.hasLeft;) {
        const failure = await this.startTerm().then(() => undefined, getErrorMessage);
        if (failure === undefined || this.hasLeft) break;
        if (failure !== reported) this.node.reportFault(`cannot rejoin the cluster yet: ${failure}`);
        reported = failure;
        await waitForRetry(this.term.signal);
      }
    }
  }

  /** Alternates a check against etcd's keys with a watch, which is valid only if that check passed. */
  private async trackViews(signal: AbortSignal): Promise<void> {
    for (let reported = ""; !signal.aborted;) {
      const startedAt = getMonotonicMs();
      try {
        await this.verifyView(signal);
        await this.watchViews(signal);
        reported = "";
      } catch (error) {
        // An outage is transient, but rejected credentials must be fixed by an operator.
        if (hasStatus(error, INVALID_ARGUMENT, PERMISSION_DENIED) && error.message !== reported) {
          reported = error.message;
          this.node.reportFault(`cannot update the view: ${reported}`);
        }
      }
      if (getMonotonicMs() - startedAt < RETRY_MS) await waitForRetry(signal);
    }
  }

  /** Repairs any difference from etcd's keys that a watch cannot replay, or has failed to replay. */
  private async verifyView(signal: AbortSignal): Promise<void> {
    const { registry, self, lease } = this;
    const isOffsetLowered = registry.view.number < this.lastViewNumber;
    const state = isOffsetLowered ? "diverged" : await registry.checkSyncState(signal);
    if (state === "current") return;
    if (state === "behind") {
      const { revision } = registry;
      if (this.stall?.revision !== revision) this.stall = { revision, since: getMonotonicMs() };
      if (getMonotonicMs() - this.stall.since < this.leaseMs / 3) return;
    }
    if (state === "diverged") await registry.raiseOffset(this.lastViewNumber, signal);
    // Rewriting this node's key creates a view that every member receives, and tracking continues from that view.
    await this.loadView(signal, self && lease && (await registry.writeMember(self, lease.id, signal)));
  }

  private async watchViews(signal: AbortSignal): Promise<void> {
    const { registry } = this;
    // One revision early: etcd before 3.4.34 and 3.5.16 drops a DELETE at the compacted revision, with no
    // error, from a watch that starts there (etcd issue 18089).
    const request = { ...registry.range, start_revision: registry.revision };
    for await (const result of this.etcd.watch(request, signal, this.leaseMs / 4)) {
      if (result.canceled || Number(result.header.revision) < request.start_revision) return;
      for (const view of registry.applyEvents(result)) {
        if (view.number <= this.lastViewNumber) return;
        this.applyView(view, signal);
      }
    }
  }

  /** Applies the view at `revision`, by default the latest. */
  private async loadView(signal: AbortSignal, revision?: number): Promise<void> {
    const { registry } = this;
    let snapshot = await registry.readSnapshot(signal, revision);
    // The offset was deleted or lowered.
    while (registry.getViewNumber(snapshot) <= this.lastViewNumber) {
      await registry.raiseOffset(this.lastViewNumber, signal);
      snapshot = await registry.readSnapshot(signal);
    }
    registry.loadSnapshot(snapshot);
    this.applyView(registry.view, signal);
  }

  private applyView(view: View, signal: AbortSignal): void {
    const { self, lease } = this;
    if (signal.aborted) return;
    if (self && lease && !this.registry.isRegistered(self, lease.id)) {
      this.term.abort(new Error(`view ${view.number} does not contain node ${self.id}`));
    } else {
      this.lastViewNumber = view.number;
      this.node.applyView(view);
    }
  }

  private getOwnAddress(): string {
    const address = this.advertise ?? this.node.addresses.find((each) => each.startsWith("ics:"));
    if (!address?.startsWith("ics:"))
      throw new Error("a member requires an ics:// address in 'listen' or etcd.advertise");
    if (/\/\/(0\.0\.0\.0|\[::\]):/.test(address)) {
      throw new Error(
        `other members cannot connect to the wildcard address ${address}: listen on a specific address, or set etcd.advertise`,
      );
    }
    return address;
  }
}
