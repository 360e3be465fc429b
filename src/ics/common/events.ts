import type { EventEmitter } from "node:events";
import { loadUtil } from "../../util/builtins.ts";
import { runInCleanContext } from "../../util/clean-context.ts";
import { escapeControlCharacters } from "../../util/text.ts";
import type { RpcErrorCode } from "./errors.ts";
import type { Operation } from "./operations.ts";
import type { Side } from "./outcomes.ts";
import type { Peer } from "./transport.ts";

/** A node of the cluster. */
export interface Member {
  readonly id: number;
  readonly address: string;
  /** Changes each time that the node joins. Absent for the members of a clustertab. */
  readonly incarnation?: string;
}

/** The members of a cluster, sorted by node number. */
export interface View {
  /** Increases with each change, and identifies the same members on every node. Always 0 with a clustertab. */
  readonly number: number;
  readonly members: readonly Member[];
}

/** The events of a `Node`, each with the argument that its listeners receive. */
export interface NodeEvents {
  /** A call that this node made, served, rejected or relayed has finished. A relayed call is on both sides. */
  call: {
    readonly side: "client" | "server";
    /** The service's name, such as `CALC_V1`, or `unserved` for a program that this node does not serve. */
    readonly service: string;
    /** The procedure's name, or its number if the service does not declare it. */
    readonly procedure: string;
    readonly oneway: boolean;
    readonly peer: Peer;
    /** Undefined for success. */
    readonly code: RpcErrorCode | undefined;
    /** Includes the time in send and receive queues, and all retries. */
    readonly durationMs: number;
  };
  /** A link to `peer` was established. */
  up: { readonly peer: Peer };
  /** The link to `peer` was lost. Messages that were sent on it may be missing; later ones use a new link. */
  down: { readonly peer: Peer; readonly reason: string };
  /** The last `messages` one-way messages that were accepted for `peer` may not have run. */
  lost: { readonly peer: Peer; readonly messages: number; readonly reason: string };
  /** The members have changed. The initial view is not emitted: read `node.view`. */
  view: View;
  /** This node has lost its membership. It serves no call until it has rejoined, which emits `view`. */
  expelled: { readonly reason: string };
  /** An error that cannot be returned to a caller, such as a handler's exception. `subject` names its source. */
  fault: { readonly error: unknown; readonly subject: string };
}

/** `NodeEvents` as the argument lists that `EventEmitter` takes as its type parameter. */
export type NodeEventMap = { [Name in keyof NodeEvents]: [event: NodeEvents[Name]] };

/** A peer can cause any number of faults, and must not be able to fill the log with them. */
const MAX_REPORTS_PER_SECOND = 20;

/** Emits a node's events outside the engine's call stack, and prints losses and faults that have no listener. */
export class Events {
  private emitter: EventEmitter | undefined;
  /** True once `call` has had a listener. Until then, no call pays for `listenerCount`. */
  private hadCallListener = false;
  private second = 0;
  private printedCount = 0;

  /** Until an emitter is set, no event has a listener. */
  setEmitter(emitter: EventEmitter<NodeEventMap>): void {
    this.emitter = emitter;
    this.emitter.off("newListener", this.onNewListener).on("newListener", this.onNewListener);
  }

  private readonly onNewListener = (name: string | symbol): void => {
    this.hadCallListener ||= name === "call";
  };

  /** Calls the listeners in a microtask, or calls `onUnhandled` if there is no listener. */
  emit<Name extends keyof NodeEvents>(name: Name, event: NodeEvents[Name], onUnhandled?: () => void): void {
    const { emitter } = this;
    if (!emitter?.listenerCount(name)) {
      onUnhandled?.();
      return;
    }
    // An earlier event may remove a `once` listener before this microtask runs.
    runInCleanContext(queueMicrotask, () => emitter.emit(name, event) || onUnhandled?.());
  }

  get hasCallListener(): boolean {
    return this.hadCallListener && (this.emitter as EventEmitter).listenerCount("call") > 0;
  }

  reportCall(
    side: Side,
    { operation, oneway }: { readonly operation: Operation; readonly oneway: boolean },
    peer: Peer,
    code: RpcErrorCode | undefined,
    durationMs: number,
  ): void {
    const procedure = operation.name || String(operation.number);
    this.emit("call", { side, service: operation.service.name, procedure, oneway, peer, code, durationMs });
  }

  reportLoss(peer: Peer, messageCount: number, reason: string): void {
    this.emit("lost", { peer, messages: messageCount, reason }, () =>
      this.printLoss(peer, messageCount, reason),
    );
  }

  /** Reports synchronously, since no microtask runs after `process.exit()`. */
  reportLossAtExit(peer: Peer, messageCount: number): void {
    const reason = "the process exited before they were sent; await node.close() first";
    if (!this.emitter?.emit("lost", { peer, messages: messageCount, reason }))
      this.printLoss(peer, messageCount, reason);
  }

  reportFault(subject: string, error: unknown): void {
    this.emit("fault", { error, subject }, () => this.printFault(subject, error));
  }

  printFault(subject: string, error: unknown): void {
    this.printReport(() => `${subject}: ${loadUtil().inspect(error)}`);
  }

  private printLoss(peer: Peer, messageCount: number, reason: string): void {
    this.printReport(() => `${messageCount} one-way message(s) to ${peer.address} may be lost: ${reason}`);
  }

  /** Prints a report to standard error, unless `MAX_REPORTS_PER_SECOND` is exceeded. */
  printReport(formatReport: () => string): void {
    const second = Math.floor(Date.now() / 1000);
    this.printedCount = second === this.second ? this.printedCount + 1 : 1;
    this.second = second;
    if (this.printedCount > MAX_REPORTS_PER_SECOND) return;
    const suppressionNote =
      this.printedCount === MAX_REPORTS_PER_SECOND ? "\n(further reports in this second are left out)" : "";
    console.error(
      "%s",
      `ics-rpc: ${formatReport()}${suppressionNote}`.split("\n").map(escapeControlCharacters).join("\n  "),
    );
  }
}
