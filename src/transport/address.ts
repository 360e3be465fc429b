import { isIPv6 } from "node:net";

interface HostPort {
  /** A host name or IP address, without IPv6 brackets. */
  readonly host: string;
  readonly port: number | undefined;
}

const LOOPBACK = "127.0.0.1";

/**
 * Parses `scheme://host:port`. Both parts are optional, and `host` defaults to loopback. Throws `TypeError` for
 * an invalid address.
 */
export function parseHostPort(address: string): HostPort {
  const match = /^\w+:\/\/(?:\[([^\]]+)\]|([\w.-]*))(?::(\d{1,5}))?\/?$/.exec(address);
  const port = match?.[3] === undefined ? undefined : Number(match[3]);
  if (!match || (port ?? 0) > 65_535 || (match[1] !== undefined && !isIPv6(match[1]))) {
    throw new TypeError(
      `invalid address ${JSON.stringify(address)}: expected scheme://host:port, with a port of at most 65535 and an IPv6 host in brackets`,
    );
  }
  return { host: match[1] ?? (match[2] || LOOPBACK), port };
}

export function formatAddress(scheme: string, host: string | undefined, port: number | undefined): string {
  return `${scheme}://${host?.includes(":") ? `[${host}]` : host}:${port}`;
}

/** True if `ip` is a numeric IPv4, IPv4-mapped or IPv6 loopback address. */
export function isLoopback(ip: string): boolean {
  return ip === "::1" || /^(::ffff:)?127\.\d+\.\d+\.\d+$/i.test(ip);
}

/** True if `SO_REUSEPORT` applies to a listener on `address`. */
export function supportsReusePort(address: string): boolean {
  return /^(tcp|tls|udp):/i.test(address);
}
