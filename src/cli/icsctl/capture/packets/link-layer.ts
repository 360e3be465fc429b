// Link types: draft-ietf-opsawg-pcaplinktype.

import { INCOMPLETE_HEADER, type Packet } from "./packet.ts";

const LINKTYPE_NULL = 0;
const LINKTYPE_ETHERNET = 1;
/** Older files hold the operating system's own `DLT_RAW`. */
const DLT_RAW = 12;
const DLT_RAW_OPENBSD = 14;
const LINKTYPE_RAW = 101;
const LINKTYPE_LOOP = 108;
const LINKTYPE_LINUX_SLL = 113;
const LINKTYPE_IPV4 = 228;
const LINKTYPE_IPV6 = 229;
const LINKTYPE_LINUX_SLL2 = 276;

const ETHERTYPE_IPV4 = 0x0800;
const ETHERTYPE_IPV6 = 0x86dd;
/** 802.1Q, 802.1ad, and the value for outer tags that preceded 802.1ad. */
const VLAN_ETHERTYPES = [0x8100, 0x88a8, 0x9100];
/** A type field up to this value is an 802.3 length. */
const MAX_802_3_LENGTH = 1500;
/** The protocol by which a Linux cooked header announces 802.2 LLC. */
const LINUX_PROTOCOL_LLC = 4;
/** DSAP, SSAP and the control byte of unnumbered information. */
const LLC_SNAP = 0xaaaa03;
const LLC_IP = 0x060603;
/** The SNAP organization codes whose protocol is an EtherType: RFC 1042 and 802.1H. */
const ETHERTYPE_OUIS = [0, 0xf8];
/** `AF_INET`, then `AF_INET6` of Linux, Windows, NetBSD and OpenBSD, FreeBSD, and macOS. */
const IP_FAMILIES = [2, 10, 23, 24, 28, 30];

const NOT_IP = "packets that are not IPv4 or IPv6";

/** Advances `packet` to its IP header. Returns the skip reason if it has none. */
export function stripLinkHeader(packet: Packet): string | undefined {
  switch (packet.linkType) {
    case LINKTYPE_ETHERNET:
      return stripTypedHeader(packet, 14, 12, false);
    case LINKTYPE_LINUX_SLL:
      return stripTypedHeader(packet, 16, 14, true);
    case LINKTYPE_LINUX_SLL2:
      return stripTypedHeader(packet, 20, 0, true);
    case LINKTYPE_NULL:
    case LINKTYPE_LOOP:
      return stripLoopbackHeader(packet);
    case LINKTYPE_RAW:
    case DLT_RAW:
    case DLT_RAW_OPENBSD:
    case LINKTYPE_IPV4:
    case LINKTYPE_IPV6:
      return undefined;
    default:
      return `packets of unsupported link type ${packet.linkType}`;
  }
}

function stripLoopbackHeader(packet: Packet): string | undefined {
  if (!packet.hasBytes(4)) return INCOMPLETE_HEADER;
  // The family has the byte order of the capturing host, which a converted file does not record.
  const word = packet.view.getUint32(packet.offset);
  packet.offset += 4;
  return IP_FAMILIES.includes(word > 0xffff ? word >>> 24 : word) ? undefined : NOT_IP;
}

/** Strips a header that has an EtherType at `typeOffset`, and any VLAN tags and LLC headers after it. */
function stripTypedHeader(
  packet: Packet,
  headerBytes: number,
  typeOffset: number,
  isCooked: boolean,
): string | undefined {
  if (!packet.hasBytes(headerBytes)) return INCOMPLETE_HEADER;
  const { view } = packet;
  let type = view.getUint16(packet.offset + typeOffset);
  packet.offset += headerBytes;
  while (type !== ETHERTYPE_IPV4 && type !== ETHERTYPE_IPV6) {
    if (VLAN_ETHERTYPES.includes(type)) {
      if (!packet.hasBytes(4)) return INCOMPLETE_HEADER;
      type = view.getUint16(packet.offset + 2);
      packet.offset += 4;
      continue;
    }
    if (type > MAX_802_3_LENGTH) return NOT_IP;
    if (!(isCooked && type === LINUX_PROTOCOL_LLC)) packet.limitEnd(packet.offset + type);
    if (!packet.hasBytes(8)) return NOT_IP;
    const llcHeader = view.getUint32(packet.offset) >>> 8;
    if (llcHeader === LLC_IP) {
      packet.offset += 3;
      return undefined;
    }
    const oui = view.getUint32(packet.offset + 2) & 0xff_ffff;
    if (llcHeader !== LLC_SNAP || !ETHERTYPE_OUIS.includes(oui)) return NOT_IP;
    type = view.getUint16(packet.offset + 6);
    packet.offset += 8;
  }
  return undefined;
}
