import { hash, randomBytes } from "node:crypto";
import type { GssContext } from "./gss-api.ts";
import { SequenceWindow } from "./sequence-window.ts";

export const MAX_CONTEXTS = 16_384;
const HANDLE_BYTES = 16;

/** A server's state for one security context. */
export class ServerContext {
  /** Random, so that a call recorded before a restart or a DESTROY matches no later context. */
  readonly handle = randomBytes(HANDLE_BYTES);
  readonly key = getKey(this.handle);
  readonly gss: GssContext;
  readonly window = new SequenceWindow();
  /** Empty until the context is established. */
  principal = "";
  /** 128 bits of the SHA-256 of `principal`. */
  principalWords: readonly number[] = [];
  /** On the scale of `getMonotonicMs()`. */
  expiresAt = 0;
  /** The reply to the last creation request, for a resend of it. Kept until the first verified call. */
  creation: { readonly requestDigest: string; readonly result: Uint8Array } | undefined;
  private referenceCount = 0;

  constructor(gss: GssContext) {
    this.gss = gss;
  }

  setPrincipal(principal: string): void {
    const digest = hash("sha256", principal, "buffer");
    this.principal = principal;
    this.principalWords = [0, 4, 8, 12].map((offset) => digest.readInt32BE(offset));
  }

  /** A table and each unanswered call hold a reference, so that a reply can follow the context's removal. */
  addReference(): void {
    this.referenceCount++;
  }

  releaseReference(): void {
    if (--this.referenceCount === 0) this.gss.dispose();
  }
}

function getKey(handle: Uint8Array): string {
  return handle.toHex();
}

/**
 * A bounded set of contexts. When it is full, the principal that has the most contexts loses its least recently used
 * one, so that one user cannot evict the others. Performs no I/O.
 */
export class ContextTable {
  private readonly contexts = new Map<string, ServerContext>();
  /** The contexts of each principal, least recently used first. */
  private readonly byPrincipal = new Map<string, Set<ServerContext>>();
  private readonly byRequestDigest = new Map<string, ServerContext>();
  private readonly capacity: number;
  private lastUsed: ServerContext | undefined;

  constructor(capacity: number) {
    this.capacity = capacity;
  }

  get size(): number {
    return this.contexts.size;
  }

  findContext(handle: Uint8Array): ServerContext | undefined {
    return this.contexts.get(getKey(handle));
  }

  findByRequest(requestDigest: string): ServerContext | undefined {
    return this.byRequestDigest.get(requestDigest);
  }

  addContext(context: ServerContext): void {
    if (this.size >= this.capacity) this.evictContext();
    context.addReference();
    this.contexts.set(context.key, context);
    this.byPrincipal.getOrInsertComputed(context.principal, () => new Set()).add(context);
    if (context.creation) this.byRequestDigest.set(context.creation.requestDigest, context);
    this.lastUsed = undefined;
  }

  /** Records a verified call on `context`, which must be in the table. */
  markUsed(context: ServerContext): void {
    if (context === this.lastUsed) return;
    this.lastUsed = context;
    this.removeCreation(context);
    const siblings = this.byPrincipal.get(context.principal) as Set<ServerContext>;
    siblings.delete(context);
    siblings.add(context);
  }

  removeContext(context: ServerContext): void {
    if (!this.contexts.delete(context.key)) return;
    const siblings = this.byPrincipal.get(context.principal) as Set<ServerContext>;
    siblings.delete(context);
    if (siblings.size === 0) this.byPrincipal.delete(context.principal);
    this.removeCreation(context);
    context.releaseReference();
  }

  removeExpired(time: number): void {
    for (const context of this.contexts.values()) if (context.expiresAt <= time) this.removeContext(context);
  }

  private removeCreation(context: ServerContext): void {
    if (context.creation) this.byRequestDigest.delete(context.creation.requestDigest);
    context.creation = undefined;
  }

  private evictContext(): void {
    const [oldest] = this.byPrincipal.values().reduce((most, each) => (each.size > most.size ? each : most));
    this.removeContext(oldest);
  }
}
