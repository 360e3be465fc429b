import type { Duplex } from "node:stream";
import type { Link, LinkOwner, Listener, Transport, TransportContext } from "../../ics/common/transport.ts";
import { Acceptor } from "../channels/acceptor.ts";
import { ChannelLink, type SessionTokens } from "../channels/link.ts";
import { createPipe } from "./pipe.ts";

const acceptors = new Map<string, Acceptor>();

function parseMemoryName(address: string): string {
  const name = address.slice("memory://".length);
  if (name === "") throw new TypeError(`invalid address ${address}: expected a name after memory://`);
  return name;
}

/** Creates one node's transport for `memory://name`: ICS channels between nodes of one process, without sockets. */
export function createMemoryTransport(): Transport {
  const sessionTokens: SessionTokens = new Map();
  return {
    checkAddress: parseMemoryName,

    link(address: string, owner: LinkOwner, context: TransportContext): Link {
      const name = parseMemoryName(address);
      const dialPipe = (): Duplex => {
        const [clientEnd, serverEnd] = createPipe();
        const acceptor = acceptors.get(name);
        if (acceptor) acceptor.accept(serverEnd, { address: `memory://${context.incarnation}` });
        else setImmediate(() => clientEnd.destroy(new Error(`no listener is bound to ${address}`)));
        return clientEnd;
      };
      return new ChannelLink(address, dialPipe, owner, context, sessionTokens);
    },

    async listen(address: string, context: TransportContext): Promise<Listener> {
      const name = parseMemoryName(address);
      if (acceptors.has(name)) throw new Error(`address ${address} is already in use`);
      const acceptor = new Acceptor(context, address, () => {
        if (acceptors.get(name) === acceptor) acceptors.delete(name);
      });
      acceptors.set(name, acceptor);
      return acceptor;
    },
  };
}
