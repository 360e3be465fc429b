import { RETENTION_MS } from "./call-history.ts";

const MAX_STORED_BYTES = 64 * 1024 * 1024;
/** The number of bytes that one eviction frees, so that its sort runs rarely. */
const EVICTED_BYTES = MAX_STORED_BYTES / 8;
/** The approximate heap size of an entry, and of a client's table. */
const OVERHEAD_BYTES = 256;
/** Replies up to this size are kept as strings, which cost less than a buffer each. */
const MAX_STRING_BYTES = 512;

interface StoredReply {
  readonly data: string | Uint8Array;
  readonly expiresAt: number;
}

interface ClientReplies {
  /** By digest, least recently used first. */
  readonly replies: Map<string, StoredReply>;
  byteCount: number;
}

/** An integer, which V8 stores without a heap allocation. */
function getExpiryTime(time: number): number {
  return Math.floor(time) + RETENTION_MS;
}

/**
 * Stores recent encoded replies. When the store is full, evicts the oldest replies of the clients that use the
 * most bytes.
 */
export class ReplyStore {
  byteCount = 0;
  private readonly clients = new Map<string, ClientReplies>();

  addReply(address: string, digest: string, reply: Uint8Array, time: number): void {
    let client = this.clients.get(address);
    if (!client) {
      client = { replies: new Map(), byteCount: 0 };
      this.clients.set(address, client);
      this.addBytes(client, OVERHEAD_BYTES);
    }
    // A copy, since a view would keep all of Node's buffer pool alive.
    const data =
      reply.length > MAX_STRING_BYTES
        ? new Uint8Array(reply)
        : (Buffer.isBuffer(reply) ? reply : Buffer.from(reply)).toString("latin1");
    client.replies.set(digest, { data, expiresAt: getExpiryTime(time) });
    this.addBytes(client, data.length + OVERHEAD_BYTES);
    if (this.byteCount > MAX_STORED_BYTES) this.evictReplies();
  }

  /** Returns a reply, and renews its retention. */
  renewReply(address: string, digest: string, time: number): Uint8Array | undefined {
    const replies = this.clients.get(address)?.replies;
    const data = replies?.get(digest)?.data;
    if (!replies || data === undefined) return undefined;
    replies.delete(digest);
    replies.set(digest, { data, expiresAt: getExpiryTime(time) });
    return typeof data === "string" ? Buffer.from(data, "latin1") : data;
  }

  removeExpired(time: number): void {
    this.removeOldestWhile((_, reply) => reply.expiresAt < time);
  }

  private evictReplies(): void {
    const targetBytes = MAX_STORED_BYTES - EVICTED_BYTES;
    // Max-min fairness: the quota is what remains for each client once the smaller ones have kept everything.
    const sizes = Float64Array.from(this.clients.values(), ({ byteCount }) => byteCount).sort();
    let remainingBytes = targetBytes;
    let quotaBytes = 0;
    for (const [index, size] of sizes.entries()) {
      quotaBytes = remainingBytes / (sizes.length - index);
      if (size > quotaBytes) break;
      remainingBytes -= size;
    }
    this.removeOldestWhile((client) => client.byteCount > quotaBytes && this.byteCount > targetBytes);
  }

  private removeOldestWhile(shouldRemove: (client: ClientReplies, reply: StoredReply) => boolean): void {
    for (const [address, client] of this.clients) {
      for (const [digest, reply] of client.replies) {
        if (!shouldRemove(client, reply)) break;
        client.replies.delete(digest);
        this.addBytes(client, -reply.data.length - OVERHEAD_BYTES);
      }
      if (client.replies.size > 0) continue;
      this.clients.delete(address);
      this.addBytes(client, -OVERHEAD_BYTES);
    }
  }

  private addBytes(client: ClientReplies, byteCount: number): void {
    client.byteCount += byteCount;
    this.byteCount += byteCount;
  }
}
