import { createNotRunFailure, type Failure } from "../../../ics/common/errors.ts";
import type { Link, LinkProtector, OutgoingCall } from "../../../ics/common/transport.ts";
import { getErrorMessage } from "../../../util/text.ts";
import type { GssLink } from "./client-link.ts";

/** Creates an RPCSEC_GSS link that loads its code at the first call, so that other programs never load it. */
export const createGssLink: LinkProtector = (target, createLink, owner, context): Link => {
  let link: GssLink | undefined;
  let isLoading = false;

  async function loadLink(): Promise<void> {
    isLoading = true;
    try {
      const { GssLink } = await import("./client-link.ts");
      link = new GssLink(target, createLink, owner, context);
    } catch (error) {
      isLoading = false;
      owner.onUnreachable(createNotRunFailure("AUTH_ERROR", getErrorMessage(error), error));
      return;
    }
    owner.resume();
  }

  function getLink(): GssLink | undefined {
    if (!isLoading) void loadLink();
    return link;
  }

  return {
    send: (call: OutgoingCall): boolean | Failure => getLink()?.send(call) ?? false,
    wouldThrottle: (call: OutgoingCall): boolean => getLink()?.wouldThrottle(call) ?? true,
    cancel: (call) => link?.cancel(call),
    diagnoseTimeout: () => link?.diagnoseTimeout(),
    diagnoseConnectDelay: () => link?.diagnoseConnectDelay(),
    diagnoseThrottle: () => link?.diagnoseThrottle(),
    close: async () => link?.close(),
    closeIdle: (reason) => link?.closeIdle(reason),
    flushAtExit: () => link?.flushAtExit() ?? 0,
    destroy: (reason) => link?.destroy(reason),
  };
};
