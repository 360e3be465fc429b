// IPv4 (RFC 791) and IPv6 (RFC 8200). Checksums are not verified, since offloading leaves them wrong in captures.

import type { PacketDecoder } from "./container.ts";
import { FragmentReassembler } from "./fragments.ts";
import { stripLinkHeader } from "./link-layer.ts";
import { INCOMPLETE_HEADER, Packet } from "./packet.ts";
import type { CaptureSink } from "./sink.ts";
import type { SkipCounters } from "./skip-counters.ts";
import { TcpDecoder } from "./tcp.ts";
import { UdpDecoder } from "./udp.ts";

const TCP = 6;
const UDP = 17;
const IPV6_FRAGMENT = 44;
const AUTHENTICATION_HEADER = 51;
/** Hop-by-hop, routing, destination options, mobility, HIP and Shim6, which share one layout (RFC 6564). */
const IPV6_EXTENSIONS = [0, 43, 60, 135, 139, 140];

const INVALID_HEADER = "packets with an invalid IP header";

/** Decodes frames down to TCP and UDP. Each private method returns the skip reason, if there is one. */
export class IpDecoder implements PacketDecoder {
  readonly packet = new Packet();
  readonly #counters: SkipCounters;
  readonly #fragments: FragmentReassembler;
  readonly #tcp: TcpDecoder;
  readonly #udp: UdpDecoder;

  constructor(sink: CaptureSink, counters: SkipCounters) {
    this.#counters = counters;
    this.#fragments = new FragmentReassembler(counters);
    this.#tcp = new TcpDecoder(sink, counters);
    this.#udp = new UdpDecoder(sink, counters);
  }

  decodeFrame(offset: number, capturedLength: number, wireLength: number, fcsBytes: number): void {
    const { packet } = this;
    packet.offset = offset;
    packet.capturedEnd = offset + capturedLength;
    packet.wireEnd = offset + Math.max(capturedLength, wireLength);
    packet.limitEnd(packet.wireEnd - fcsBytes);
    this.#tcp.closeResetConnections(packet.timeUs);
    const reason = stripLinkHeader(packet) ?? this.#decodeIp();
    if (reason !== undefined) this.#counters.add(reason);
  }

  endCapture(): void {
    this.#fragments.discardAll();
    this.#tcp.closeAll();
  }

  #decodeIp(): string | undefined {
    const { packet } = this;
    if (!packet.hasBytes(20)) return INCOMPLETE_HEADER;
    const version = packet.bytes[packet.offset] >> 4;
    if (version === 4) return this.#decodeIpv4();
    return version === 6 ? this.#decodeIpv6() : INVALID_HEADER;
  }

  #decodeIpv4(): string | undefined {
    const { packet } = this;
    const { view, offset } = packet;
    const headerBytes = 4 * (view.getUint8(offset) & 15);
    // With segmentation offload, the total length is 0 and the frame gives the length.
    const totalLength = view.getUint16(offset + 2) || packet.wireEnd - offset;
    if (headerBytes < 20 || totalLength < headerBytes) return INVALID_HEADER;
    if (!packet.hasBytes(headerBytes)) return INCOMPLETE_HEADER;
    packet.limitEnd(offset + totalLength);
    packet.offset += headerBytes;
    packet.endpoints.readAddresses(view, offset + 12, 4);
    const protocol = view.getUint8(offset + 9);
    const fragmentField = view.getUint16(offset + 6) & 0x3fff;
    if (fragmentField !== 0) {
      packet.endpoints.setPorts(view.getUint16(offset + 4), protocol);
      const isLast = (fragmentField & 0x2000) === 0;
      if (this.#fragments.addFragment(packet, 8 * (fragmentField & 0x1fff), isLast, protocol) < 0) return;
    }
    return this.#decodePayload(protocol, false);
  }

  #decodeIpv6(): string | undefined {
    const { packet } = this;
    const { view, offset } = packet;
    if (!packet.hasBytes(40)) return INCOMPLETE_HEADER;
    // The payload length is 0 in a jumbogram, and with segmentation offload.
    const payloadLength = view.getUint16(offset + 4);
    packet.offset += 40;
    if (payloadLength !== 0) packet.limitEnd(packet.offset + payloadLength);
    packet.endpoints.readAddresses(view, offset + 8, 6);
    return this.#decodePayload(view.getUint8(offset + 6), true);
  }

  #decodePayload(firstProtocol: number, isIpv6: boolean): string | undefined {
    const { packet } = this;
    let isReassembled = false;
    for (let protocol = firstProtocol; ;) {
      if (protocol === TCP) return this.#tcp.decodeSegment(packet);
      if (protocol === UDP) return this.#udp.decodeDatagram(packet);
      const isFragment = isIpv6 && protocol === IPV6_FRAGMENT;
      const isExtension = isIpv6 && IPV6_EXTENSIONS.includes(protocol);
      if (!isFragment && !isExtension && protocol !== AUTHENTICATION_HEADER) {
        return "IP packets that are not TCP or UDP";
      }
      if (!packet.hasBytes(8)) return INCOMPLETE_HEADER;
      const { view, offset } = packet;
      protocol = view.getUint8(offset);
      if (!isFragment) {
        const lengthField = view.getUint8(offset + 1);
        packet.offset += isExtension ? 8 * (lengthField + 1) : 4 * (lengthField + 2);
        continue;
      }
      packet.offset += 8;
      const fragmentField = view.getUint16(offset + 2) & 0xfff9;
      // An atomic fragment is complete by itself (RFC 6946).
      if (fragmentField === 0) continue;
      if (isReassembled) return INVALID_HEADER;
      packet.endpoints.setPorts(view.getUint16(offset + 4), view.getUint16(offset + 6));
      protocol = this.#fragments.addFragment(packet, fragmentField & ~1, (fragmentField & 1) === 0, protocol);
      if (protocol < 0) return undefined;
      isReassembled = true;
    }
  }
}
