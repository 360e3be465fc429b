import { setTimeout as sleep } from "node:timers/promises";
import type { Namespace } from "../../testing/namespace.ts";

const FIELDS = ["udp.dstport", "frame.protocols", "rpc.msgtyp", "_ws.malformed", "_ws.col.Info"];
/** Unused ports. A datagram to each marks the start or the end of the capture. */
const [START, END] = ["9", "10"];
export const TSHARK_OPTIONS = [
  // Otherwise a reserved source port, such as 873, would pick the dissector.
  "tcp.try_heuristic_first:TRUE",
  "udp.try_heuristic_first:TRUE",
  "tcp.reassemble_out_of_order:TRUE",
];

interface CaptureResult {
  /** Each kind of message that was decoded, as `udp nfs reply`, sorted. */
  readonly decoded: string[];
  /** The summary of each malformed packet. */
  readonly malformed: string[];
}

/** Sends one datagram over the namespace's loopback. */
export function sendDatagram(host: Namespace, port: string, hex = "00"): Promise<string> {
  const send = `const socket = dgram.createSocket("udp4");
    socket.send(Buffer.from("${hex}", "hex"), ${port}, "127.0.0.1", () => socket.close());`;
  return host.runChecked([process.execPath, "--eval", send]);
}

/**
 * Captures the loopback packets of `host` while `generateTraffic` runs, and returns tshark's decoding. Also writes
 * them to `outputFile`, if given.
 */
export async function capturePackets(
  host: Namespace,
  generateTraffic: () => Promise<unknown>,
  outputFile?: string,
): Promise<CaptureResult> {
  const tshark = host.spawn([
    // With a PID namespace and TMPDIR=/run, tshark's capture process and temporary file are removed even after
    // SIGKILL.
    ..."unshare --pid --kill-child env TMPDIR=/run tshark -i lo -B 32 -n -l -T fields".split(" "),
    ...["-f", "tcp or udp", ...TSHARK_OPTIONS.flatMap((option) => ["-o", option])],
    ...FIELDS.flatMap((field) => ["-e", field]),
    ...(outputFile ? ["-P", "-w", outputFile] : []),
  ]);
  // tshark reports readiness before the capture starts, so send markers until one is captured.
  const first = tshark.readLine();
  do await sendDatagram(host, START);
  while (!(await Promise.race([first, sleep(200)])));

  await generateTraffic();
  await sendDatagram(host, END);

  const decoded = new Set<string>();
  const malformed: string[] = [];
  for (;;) {
    const [port, layers, types, malformedFlag, summary] = (await tshark.readLine()).split("\t");
    if (port === END) return { decoded: [...decoded].sort(), malformed };
    if (port === START) continue;
    if (malformedFlag) malformed.push(summary);
    const [, protocol, program] = layers.match(/(tcp|udp):rpc:(\w+)/) ?? [];
    if (program) decoded.add(`${protocol} ${program} ${types.startsWith("0") ? "call" : "reply"}`);
  }
}
