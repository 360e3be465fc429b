import type { Socket } from "node:net";
import { loadFs } from "../../../util/builtins.ts";

/** The `tr` column of `/proc/net/tcp` while the retransmission timer runs. A zero window has another value. */
const RETRANSMISSION_TIMER = 1;

function parsePort(endpoint: string): number {
  return Number.parseInt(endpoint.split(":")[1], 16);
}

/** True if Linux is resending bytes of `socket` that the peer's host has not acknowledged. False on other systems. */
export async function isRetransmitting({ localPort, remotePort, remoteFamily }: Socket): Promise<boolean> {
  const path = remoteFamily === "IPv6" ? "/proc/net/tcp6" : "/proc/net/tcp";
  const table = await loadFs()
    .promises.readFile(path, "latin1")
    .catch(() => "");
  const rows = table
    .split("\n")
    .slice(1, -1)
    .map((line) => line.trim().split(/\s+/))
    .filter(([, local, remote]) => parsePort(local) === localPort && parsePort(remote) === remotePort);
  if (rows.length !== 1) return false;
  const [timer, retransmissionCount] = rows[0].slice(5, 7).map((field) => Number.parseInt(field, 16));
  return timer === RETRANSMISSION_TIMER && retransmissionCount > 0;
}
