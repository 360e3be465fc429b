import { ClientHandle } from "../ics/client/handle.ts";
import { icscli_handle_release, icscli_send } from "../ics/client/icscli.ts";
import type { Remote } from "../ics/client/remote.ts";
import { getChannelPriority } from "../ics/common/channels.ts";
import { isErrorReply } from "../ics/common/errors.ts";
import type { Ics } from "../ics/engine.ts";

/** One channel to one target. */
export interface DeliveryPath {
  readonly remote: Remote;
  /** A call that expired unanswered since the last probe was sent. */
  unconfirmed: ClientHandle | undefined;
  isProbing: boolean;
}

/**
 * Confirms the delivery of batched calls, which get no reply and may still be in a socket buffer. It calls
 * procedure 0 on the same channel as a probe: any reply proves that the server has started the earlier calls.
 */
export class DeliveryConfirmer {
  private readonly ics: Ics;
  private readonly paths = new WeakMap<Remote, DeliveryPath[]>();
  private readonly unconfirmedPaths = new Set<DeliveryPath>();
  private isClosing = false;

  constructor(ics: Ics) {
    this.ics = ics;
  }

  /** Returns the path on which `call` was sent. For a group, that is the path to the selected member. */
  getPath({ currentDestination: holder, channel }: ClientHandle): DeliveryPath {
    const remote = holder as Remote;
    const byChannel = this.paths.getOrInsertComputed(remote, () => []);
    byChannel[channel] ??= { remote, unconfirmed: undefined, isProbing: false };
    return byChannel[channel];
  }

  /** Records a sent call that timed out. Its link stays open until a probe is sent on the same path. */
  markUnconfirmed(call: ClientHandle): void {
    const path = this.getPath(call);
    if (!path.unconfirmed) path.remote.unconfirmedPathCount++;
    path.unconfirmed = call;
    this.unconfirmedPaths.add(path);
    if (this.isClosing) this.sendProbe(path, call);
  }

  /** Probes every path that has unconfirmed calls, or gets one later. The node's `close()` awaits the probes. */
  confirmAll(): void {
    this.isClosing = true;
    for (const path of this.unconfirmedPaths) this.sendProbe(path, path.unconfirmed as ClientHandle);
  }

  /** Sends a probe after the given call, unless one is in flight on `path`. Calls `onConfirmed` on any reply. */
  sendProbe(path: DeliveryPath, { operation, channel, scope }: ClientHandle, onConfirmed?: () => void): void {
    if (path.isProbing) return;
    const { remote } = path;
    if (this.unconfirmedPaths.delete(path)) remote.unconfirmedPathCount--;
    path.unconfirmed = undefined;
    path.isProbing = true;
    const ping = this.ics.operations.find(operation.service, 0);
    // A closing node accepts new calls only from handlers, so the probe reuses the context of the earlier call.
    const probe = new ClientHandle(this.ics.client, remote, ping, getChannelPriority(channel), scope);
    probe.timeoutMs = Infinity;
    icscli_send(probe);
    probe.onSettled(() => {
      const { error } = probe;
      icscli_handle_release(probe);
      path.isProbing = false;
      if (!error || isErrorReply(error)) {
        onConfirmed?.();
      } else if (this.isClosing && error.mayHaveRun) {
        this.ics.events.reportFault(
          "close()",
          `batched calls to ${remote.title} may be lost: ${error.reason}`,
        );
      }
      if (this.isClosing && path.unconfirmed) this.sendProbe(path, path.unconfirmed);
    }, undefined);
  }
}
