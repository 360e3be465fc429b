import { getMonotonicMs } from "../../util/clock.ts";
import { getErrorMessage } from "../../util/text.ts";
import type { EtcdClient } from "./client.ts";
import { hasStatus, NOT_FOUND } from "./response.ts";

/**
 * An outage can start one interval after a renewal, and end one interval before the next. With 20 renewals, an
 * outage of 80% of the TTL still leaves 5% for a response before `SAFE_TTL_FRACTION` has elapsed.
 */
const RENEWALS_PER_TTL = 20;
/** The local clock may run slower than etcd's, and the node must stop serving before etcd expires the lease. */
const SAFE_TTL_FRACTION = 0.95;

/** An etcd lease, and the time until which it is guaranteed to be valid. */
export class Lease {
  readonly id: string;
  /** Measured from the time of the renewal request, which precedes etcd's own start of the TTL. */
  validUntil: number;
  private readonly etcd: EtcdClient;
  private readonly ttlMs: number;

  private constructor(etcd: EtcdClient, id: string, ttlMs: number, requestedAt: number) {
    this.etcd = etcd;
    this.id = id;
    this.ttlMs = ttlMs;
    this.validUntil = requestedAt + ttlMs * SAFE_TTL_FRACTION;
  }

  static async grant(etcd: EtcdClient, leaseMs: number, signal: AbortSignal): Promise<Lease> {
    const requestedAt = getMonotonicMs();
    const { ID, TTL } = await etcd.call("lease/grant", { TTL: Math.ceil(leaseMs / 1000) }, signal);
    return new Lease(etcd, ID, Number(TTL) * 1000, requestedAt);
  }

  /** Renews the lease until `term` aborts, and aborts `term` with the cause if the lease is lost. */
  keepAlive(term: AbortController, onRenewed: () => void): void {
    const { signal } = term;
    if (signal.aborted) return;
    let lastFailure = "";
    const expireLease = (): void =>
      term.abort(new Error(`the etcd lease could not be renewed in ${this.ttlMs} ms${lastFailure}`));
    let expiryTimer = setTimeout(expireLease, this.validUntil - getMonotonicMs());
    const renewLease = async (): Promise<void> => {
      const requestedAt = getMonotonicMs();
      const { result } = await this.etcd.call("lease/keepalive", { ID: this.id }, signal);
      if (!result) return;
      if (!(Number(result.TTL) > 0))
        term.abort(new Error(`etcd lease ${this.id} has expired or was revoked`));
      if (signal.aborted) return;
      lastFailure = "";
      this.validUntil = Math.max(this.validUntil, requestedAt + this.ttlMs * SAFE_TTL_FRACTION);
      clearTimeout(expiryTimer);
      expiryTimer = setTimeout(expireLease, this.validUntil - getMonotonicMs());
      onRenewed();
    };
    // Renewals overlap, so that a request that was lost in an outage does not delay the first one after it.
    const renewalTimer = setInterval(() => {
      renewLease().catch((error) => {
        lastFailure = `: ${getErrorMessage(error)}`;
      });
    }, this.ttlMs / RENEWALS_PER_TTL);
    signal.addEventListener("abort", () => {
      clearInterval(renewalTimer);
      clearTimeout(expiryTimer);
    });
  }

  async revoke(signal?: AbortSignal): Promise<void> {
    await this.etcd.call("kv/lease/revoke", { ID: this.id }, signal).catch((error) => {
      if (!hasStatus(error, NOT_FOUND)) throw error;
    });
  }
}
