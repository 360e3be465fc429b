import type { AddressInfo } from "node:net";
import type { Link, LinkOwner, Listener, Transport, TransportContext } from "../../ics/common/transport.ts";
import { loadDns } from "../../util/builtins.ts";
import { formatAddress, isLoopback, parseHostPort } from "../address.ts";
import { SecurityHolder } from "../security.ts";
import { bindServer } from "../stream/bind-server.ts";
import { Acceptor } from "./acceptor.ts";
import { ChannelLink, type SessionTokens } from "./link.ts";
import { checkIcsSettings, createChannelServer, createDial } from "./sockets.ts";

/** Creates one node's transport for `ics://host:port`: ICS channels over TCP or TLS. */
export function createChannelTransport(security: SecurityHolder = new SecurityHolder()): Transport {
  const sessionTokens: SessionTokens = new Map();
  return {
    checkAddress(address: string): void {
      checkIcsSettings(security.current);
      if (!parseHostPort(address).port)
        throw new TypeError(`address ${address} has no port: expected a port from 1 to 65535`);
    },

    link(address: string, owner: LinkOwner, context: TransportContext): Link {
      const { host, port = 0 } = parseHostPort(address);
      return new ChannelLink(address, createDial(security, host, port), owner, context, sessionTokens);
    },

    async listen(address: string, context: TransportContext): Promise<Listener> {
      const { host, port = 0 } = parseHostPort(address);
      checkIcsSettings(security.current);
      const { secrets, tls } = security.current;
      const ip = (await loadDns().lookup(host)).address;
      if (!secrets && !tls && !security.isInsecure && !isLoopback(ip)) {
        throw new Error(
          `listen address ${address} is not on loopback: set the 'secret', 'tls' or 'insecure' option`,
        );
      }
      const server = createChannelServer(security, context, (source, origin) => {
        // Only a TLS handshake can complete after the listener has closed.
        if (server.listening || typeof source === "function") acceptor.accept(source, origin);
        else source.destroy();
      });
      // Under node:cluster, a shared port would distribute the channels of one session across workers.
      await bindServer(server, { host: ip, port, exclusive: true }, context);
      const boundAddress = formatAddress("ics", host, (server.address() as AddressInfo).port);
      const acceptor = new Acceptor(context, boundAddress, () => server.close());
      return acceptor;
    },
  };
}
