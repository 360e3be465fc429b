import { loadCrypto, loadFs } from "../../util/builtins.ts";

const DENYLIST_PATH = "/etc/bindresvport.blacklist";
/** Inclusive bounds. As in libtirpc's `bindresvport`, the second range is used only when the first is exhausted. */
const PORT_RANGES = [
  [600, 1023],
  [512, 599],
];

let allowedPortsByRange: number[][] | undefined;
/** Advances with each socket, so that concurrent sockets start at different ports. */
let nextStartIndex: number | undefined;

/** Parses `bindresvport.blacklist`: one port on each line, with `#` comments. */
export function parseDenylist(text: string): Set<number> {
  return new Set(text.matchAll(/^[ \t]*(\d+)[ \t\r]*(?:#|$)/gm).map(([, port]) => Number(port)));
}

function readDenylist(): Set<number> {
  try {
    return parseDenylist(loadFs().readFileSync(DENYLIST_PATH, "latin1"));
  } catch {
    // Many systems have no such file.
    return new Set();
  }
}

function listAllowedPorts(): number[][] {
  const deniedPorts = readDenylist();
  return PORT_RANGES.map(([low, high]) =>
    Array.from({ length: high - low + 1 }, (_, index) => low + index).filter(
      (port) => !deniedPorts.has(port),
    ),
  );
}

/** A connection to a host name fails with one error for each of its addresses. */
function hasErrorCode(error: unknown, ...codes: string[]): boolean {
  const errors: NodeJS.ErrnoException[] = error instanceof AggregateError ? error.errors : [error];
  return errors.some(({ code = "" }) => codes.includes(code));
}

/**
 * Calls `openSocket` with a source port below 1024, which NFS servers require. Passes port 0 if the process
 * lacks the privilege, or if every reserved port is in use.
 */
export async function openWithReservedPort<T>(
  remotePort: number,
  openSocket: (localPort: number) => Promise<T>,
): Promise<T> {
  allowedPortsByRange ??= listAllowedPorts();
  nextStartIndex ??= loadCrypto().randomInt(2 ** 16);
  const startIndex = nextStartIndex++;
  for (const ports of allowedPortsByRange) {
    for (let offset = 0; offset < ports.length; offset++) {
      const port = ports[(startIndex + offset) % ports.length];
      try {
        // On loopback, a socket whose source port equals `remotePort` would connect to itself.
        if (port !== remotePort) return await openSocket(port);
      } catch (error) {
        if (hasErrorCode(error, "EACCES", "EPERM")) return openSocket(0);
        if (!hasErrorCode(error, "EADDRINUSE", "EADDRNOTAVAIL")) throw error;
      }
    }
  }
  return openSocket(0);
}
