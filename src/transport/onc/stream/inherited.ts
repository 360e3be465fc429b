import type { Listener, Transport, TransportContext } from "../../../ics/common/transport.ts";
import { formatAddress } from "../../address.ts";
import { listenForStreams } from "../sockets.ts";

function parseDescriptor(address: string): number {
  const digits = /^fd:\/\/(\d{1,9})$/i.exec(address)?.[1];
  if (digits !== undefined) return Number(digits);
  throw new TypeError(`invalid address ${address}: expected a file descriptor number, such as fd://3`);
}

function rejectTarget(address: string): never {
  throw new TypeError(`invalid target ${address}: fd:// is only a listen address`);
}

/** `fd://N`: ONC RPC on a listening TCP or Unix socket that the process inherited, as in socket activation. */
export const inheritedTransport: Transport = {
  checkAddress: rejectTarget,
  link: rejectTarget,
  async listen(address: string, context: TransportContext): Promise<Listener> {
    const fd = parseDescriptor(address);
    // Node does not report the path of an inherited Unix socket.
    const unixAddress = `fd://${fd}`;
    let isTcp = false;
    return listenForStreams(
      context,
      { fd },
      (bound) => {
        isTcp = bound?.port !== undefined;
        return isTcp ? formatAddress("tcp", bound.address, bound.port) : unixAddress;
      },
      (socket) => (isTcp ? formatAddress("tcp", socket.remoteAddress, socket.remotePort) : unixAddress),
    ).catch((cause: NodeJS.ErrnoException) => {
      throw new Error(
        `cannot listen on ${address} (${cause.code}): expected file descriptor ${fd} to be an inherited, listening TCP or Unix stream socket that is not already in use`,
        { cause },
      );
    });
  },
};
