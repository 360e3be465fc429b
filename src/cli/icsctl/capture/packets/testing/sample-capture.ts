import { CaptureBuilder, createFragments, createUdpDatagram } from "./capture-builder.ts";

export const SAMPLE_TEXTS = [
  "datagram",
  "fragmented over IPv4",
  "fragmented over IPv6",
  "first call",
  "its reply",
];

/** Returns UDP, fragments and a TCP connection, which decode to `SAMPLE_TEXTS`. */
export function createSampleCapture(): CaptureBuilder {
  const builder = new CaptureBuilder();
  const [datagram, ipv4, ipv6, call, reply] = SAMPLE_TEXTS.map((text) => Buffer.from(text));
  builder.addDatagram("10.0.0.2:800", "10.0.0.1:111", datagram);
  for (const [source, destination, payload] of [
    ["10.0.0.2:800", "10.0.0.1:111", ipv4],
    ["[::2]:800", "[::1]:111", ipv6],
  ] as const) {
    const fragments = createFragments(
      source,
      destination,
      17,
      createUdpDatagram(source, destination, payload),
      1,
      16,
    );
    for (const fragment of fragments) builder.addIpPacket(fragment);
  }
  const { client, server } = builder.openConnection("10.0.0.2:801", "10.0.0.1:2049");
  client.sendData(call, 4);
  server.sendData(reply);
  client.sendFin();
  server.sendFin();
  return builder;
}
