import type { View } from "../ics/common/events.ts";

/** The node's state and callbacks, as used by a membership service. */
export interface MembershipListener {
  /** Undefined for a client-only node, which watches the membership without joining. */
  readonly id: number | undefined;
  /** The node's bound addresses. */
  readonly addresses: readonly string[];
  readonly incarnation: string;
  /** Allows the node to serve until `expiresAt`, a time on the clock of `getMonotonicMs`. */
  setLease(expiresAt: number): void;
  /** Called with each view, in ascending order of view number. */
  applyView(view: View): void;
  /** Called when the node has lost its membership. `incarnation` then has a new value for rejoining. */
  expel(reason: string): void;
  reportFault(error: unknown): void;
}

/** A source of cluster views. */
export interface Membership {
  /** The address that a member listens on if the option `listen` is not set. */
  readonly defaultAddress: string | undefined;
  /** Resolves once the node has applied its first view. */
  join(node: MembershipListener): Promise<void>;
  leave(): Promise<void>;
}
