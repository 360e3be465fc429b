import * as fc from "fast-check";
import { expect, test } from "vitest";
import { FRAGMENT_TIMEOUT_US, MAX_FRAGMENTED_DATAGRAMS } from "./limits.ts";
import {
  createEthernetFrame,
  createFragments,
  createIpPacket,
  createTcpPacket,
  createUdpDatagram,
  createUdpPacket,
  encodePcap,
} from "./testing/capture-builder.ts";
import { parseCapture } from "./testing/collecting-sink.ts";
import { PcapngSection } from "./testing/pcapng-builder.ts";

const IPV4 = ["10.0.0.2:801", "192.168.0.1:111"] as const;
const IPV6 = ["[2001:db8::2]:801", "[::1]:111"] as const;
const PAYLOAD = Buffer.from("payload");
const MACS = "00".repeat(12);
const INCOMPLETE = "IP fragments that complete no datagram";
const parseHex = (text: string) => Buffer.from(text.replaceAll(" ", ""), "hex");
const parsePackets = (packets: Uint8Array[], linkType = 101, intervalUs = 1) =>
  parseCapture(
    encodePcap(
      packets.map((bytes, index) => ({ bytes, timeUs: index * intervalUs })),
      { linkType },
    ),
  );
const fragmentText = (
  text: string,
  id = 1,
  [source, destination]: readonly string[] = IPV4,
  fragmentBytes = 16,
) =>
  createFragments(
    source,
    destination,
    17,
    createUdpDatagram(source, destination, Buffer.from(text)),
    id,
    fragmentBytes,
  );

test.for([
  ["Ethernet", 1, `${MACS} 0800`, IPV4],
  ["stacked VLAN tags", 1, `${MACS} 88a8 0001 9100 0002 8100 0003 86dd`, IPV6],
  ["802.3 with SNAP", 1, `${MACS} 0037 aaaa03 000000 0800`, IPV4],
  ["802.3 with SNAP in a VLAN", 1, `${MACS} 8100 0001 0037 aaaa03 0000f8 0800`, IPV4],
  ["802.3 with the IP SAP", 1, `${MACS} 0032 060603`, IPV4],
  ["Linux cooked v1", 113, "0000 0001 0006 0000000000000000 8100 0001 0800", IPV4],
  ["Linux cooked v1 with SNAP", 113, "0000 0001 0006 0000000000000000 0004 aaaa03 000000 0800", IPV4],
  ["Linux cooked v2", 276, "86dd 0000 00000001 0304 00 06 0000000000000000", IPV6],
  ["BSD null, little-endian", 0, "1e000000", IPV6],
  ["BSD null, big-endian", 0, "00000002", IPV4],
  ["BSD loop", 108, "00000018", IPV6],
  ["raw IP", 101, "", IPV6],
  ["DLT_RAW", 12, "", IPV4],
  ["DLT_RAW of OpenBSD", 14, "", IPV4],
  ["raw IPv4", 228, "", IPV4],
  ["raw IPv6", 229, "", IPV6],
] as const)("%s is decoded, without its trailer", ([, linkType, header, [source, destination]]) => {
  const packet = createTcpPacket(source, destination, { sequence: 1, payload: PAYLOAD });
  const sink = parsePackets([Buffer.concat([parseHex(header), packet, Buffer.from("trailer")])], linkType);
  expect(sink.streams).toMatchObject([{ source, destination, text: "payload" }]);
});

test("a zero IP length is taken from the frame, without its FCS", () => {
  for (const [[source, destination], lengthOffset] of [
    [IPV4, 2],
    [IPV6, 4],
  ] as const) {
    const packet = createTcpPacket(source, destination, { sequence: 1, payload: PAYLOAD });
    packet.writeUInt16BE(0, lengthOffset);
    const frame = Buffer.concat([createEthernetFrame(packet), Buffer.from("FCS!")]);
    expect(parsePackets([frame], 0x2400_0001).texts).toEqual(["payload"]);
    const section = new PcapngSection().addInterface(1, { fcsBits: 32 }).addPacket(0, 0n, frame);
    expect(parseCapture(section.toBytes()).texts).toEqual(["payload"]);
  }
});

test("IPv4 options and IPv6 extension headers are skipped", () => {
  const datagram = createUdpDatagram(...IPV4, PAYLOAD);
  const ipv4 = createIpPacket(...IPV4, 17, Buffer.concat([parseHex("01010100"), datagram]));
  ipv4[0] = 0x46;
  // Hop-by-hop, routing, an atomic fragment, authentication, and destination options.
  const headers = `2b00 ${"00".repeat(6)} 2c01 ${"00".repeat(14)} 3300 0000 00000001 3c01 ${"00".repeat(10)} 1100 ${"00".repeat(6)}`;
  const ipv6 = createIpPacket(...IPV6, 0, Buffer.concat([parseHex(headers), datagram]));
  expect(parsePackets([ipv4, ipv6]).texts).toEqual(["payload", "payload"]);
});

test("both directions of a UDP port pair share a connection, and other pairs do not", () => {
  const pairs = [IPV4, IPV4.toReversed(), ["10.0.0.2:111", "192.168.0.1:801"]];
  const { datagrams } = parsePackets(
    pairs.map(([source, destination]) => createUdpPacket(source, destination, PAYLOAD)),
  );
  expect(datagrams.map(({ source, destination }) => [source, destination])).toEqual(pairs);
  expect(datagrams.map(({ connection }) => connection === datagrams[0].connection)).toEqual([
    true,
    true,
    false,
  ]);
});

test("each packet that is skipped is counted by reason", () => {
  const frames = [
    parseHex(`${MACS} 0806`),
    parseHex("00"),
    createEthernetFrame(createIpPacket(...IPV4, 1, PAYLOAD)),
  ];
  expect(parsePackets(frames, 1).skipped).toEqual({
    "packets that are not IPv4 or IPv6": 1,
    "packets that end inside a link, IP, TCP or UDP header": 1,
    "IP packets that are not TCP or UDP": 1,
  });
  expect(parsePackets(frames, 127).skipped).toEqual({ "packets of unsupported link type 127": 3 });
});

test("interleaved, reordered and overlapping fragments give the original datagrams", async () => {
  const texts = fc.array(fc.string({ minLength: 30, maxLength: 99 }), { minLength: 1, maxLength: 4 });
  const cases = fc.tuple(texts, fc.constantFrom(IPV4, IPV6)).chain(([expected, endpoints]) => {
    // The second fragmentation lacks its first fragment, so it cannot complete a datagram again.
    const packets = expected.flatMap((text, id) => [
      ...fragmentText(text, id, endpoints),
      ...fragmentText(text, id, endpoints, 24).slice(1),
    ]);
    return fc.tuple(fc.constant(expected), fc.shuffledSubarray(packets, { minLength: packets.length }));
  });
  await fc.assert(
    fc.property(cases, ([expected, packets]) => {
      expect(parsePackets(packets).texts.sort()).toEqual(expected.toSorted());
    }),
    { seed: 1, numRuns: 200 },
  );
});

test("a stale fragment is not joined to a datagram that reuses its identification", () => {
  const [staleHead, staleTail] = fragmentText("aaaaaaaaaaaa");
  const fresh = fragmentText("bbbbbbbbbbbb");
  const others = Array.from({ length: MAX_FRAGMENTED_DATAGRAMS }, (_, index) =>
    fragmentText("cccccccccccc", index + 2),
  );
  for (const sink of [
    parsePackets([staleHead, ...fresh]),
    parsePackets([staleTail, ...fresh], 101, FRAGMENT_TIMEOUT_US + 1),
    parsePackets([staleTail, ...others.flat(), ...fresh]),
  ]) {
    expect(sink.texts.filter((text) => text.includes("a"))).toEqual([]);
    expect(sink.skipped[INCOMPLETE]).toBeGreaterThan(0);
  }
  expect(parsePackets([staleHead, ...fresh]).texts).toEqual(["bbbbbbbbbbbb"]);
});
