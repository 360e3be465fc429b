import { sendDatagram } from "../../nfs/testing/capture.ts";
import type { Namespace } from "../../testing/namespace.ts";

const MARKER = "end of the test's traffic";
const DISCARD_PORT = "9";

/** Writes the loopback packets of `host` to the pcapng file `path`, while `generateTraffic` runs. */
export async function writeCapture(
  host: Namespace,
  path: string,
  generateTraffic: () => Promise<unknown>,
): Promise<void> {
  const dumpcap = host.spawn(["sh", "-c", 'exec dumpcap -q -i lo -B 64 -w "$0" 2>&1', path]);
  while (!(await dumpcap.readLine()).startsWith("File:"));
  await generateTraffic();
  // The kernel passes packets to dumpcap in blocks, and a signal would discard the last one.
  await sendDatagram(host, DISCARD_PORT, Buffer.from(MARKER).toHex());
  await host.retryUntilSuccess(["grep", "-q", MARKER, path]);
  dumpcap.child.kill("SIGINT");
  await dumpcap.exited;
}
