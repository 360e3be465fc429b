/** Builds packets and capture files. Endpoints are written as in a `Flow`: `10.0.0.1:111` or `[::1]:111`. */

export const TCP_FLAGS = { FIN: 1, SYN: 2, RST: 4, ACK: 16 };
export const START_TIME_US = 1_800_000_000_000_000;
const { FIN, SYN, RST, ACK } = TCP_FLAGS;
const EMPTY = Buffer.alloc(0);

export interface Frame {
  bytes: Uint8Array;
  timeUs: number;
  /** The length before the snap length applied. The default is that of `bytes`. */
  wireLength?: number;
}

type Field = Uint8Array | { byteCount: number; value: number };

export const toUint8 = (value: number): Field => ({ byteCount: 1, value });
export const toUint16 = (value: number): Field => ({ byteCount: 2, value });
export const toUint32 = (value: number): Field => ({ byteCount: 4, value });

/** Concatenates integers and byte arrays. */
export function packFields(fields: Field[], isLittleEndian = false): Buffer {
  return Buffer.concat(
    fields.map((field) => {
      if (field instanceof Uint8Array) return field;
      const bytes = Buffer.alloc(field.byteCount);
      bytes.writeUIntBE(field.value >>> 0, 0, field.byteCount);
      return isLittleEndian ? bytes.reverse() : bytes;
    }),
  );
}

function parseEndpoint(endpoint: string): { address: Buffer; port: number } {
  const separatorIndex = endpoint.lastIndexOf(":");
  const host = endpoint.slice(0, separatorIndex);
  const port = Number(endpoint.slice(separatorIndex + 1));
  if (!host.startsWith("[")) return { address: Buffer.from(host.split(".").map(Number)), port };
  const [head, tail = []] = host
    .slice(1, -1)
    .split("::")
    .map((part) => part.split(":").filter(Boolean));
  const groups = [...head, ...Array(8 - head.length - tail.length).fill("0"), ...tail];
  return { address: Buffer.from(groups.map((group) => group.padStart(4, "0")).join(""), "hex"), port };
}

/** Returns an IPv4 or IPv6 packet, according to the endpoints, whose ports are ignored. */
export function createIpPacket(
  source: string,
  destination: string,
  protocol: number,
  payload: Uint8Array,
  fragment?: { id: number; offset: number; isLast: boolean },
): Buffer {
  const addresses = [source, destination].map((endpoint) => parseEndpoint(endpoint).address);
  const { id = 0, offset = 0, isLast = true } = fragment ?? {};
  if (addresses[0].length === 4) {
    const fragmentField = (offset / 8) | (isLast ? 0 : 0x2000);
    return packFields([
      toUint16(0x4500),
      toUint16(20 + payload.length),
      toUint16(id),
      toUint16(fragmentField),
      toUint8(64),
      toUint8(protocol),
      toUint16(0),
      ...addresses,
      payload,
    ]);
  }
  const body = fragment
    ? packFields([toUint16(protocol << 8), toUint16(offset | (isLast ? 0 : 1)), toUint32(id), payload])
    : payload;
  return packFields([
    toUint32(0x6000_0000),
    toUint16(body.length),
    toUint8(fragment ? 44 : protocol),
    toUint8(64),
    ...addresses,
    body,
  ]);
}

/** Returns the IP packets of one datagram. `fragmentBytes` must be a multiple of 8. */
export function createFragments(
  source: string,
  destination: string,
  protocol: number,
  payload: Uint8Array,
  id: number,
  fragmentBytes: number,
): Buffer[] {
  return Array.from({ length: Math.ceil(payload.length / fragmentBytes) }, (_, index) => {
    const offset = index * fragmentBytes;
    const fragment = { id, offset, isLast: offset + fragmentBytes >= payload.length };
    return createIpPacket(
      source,
      destination,
      protocol,
      payload.subarray(offset, offset + fragmentBytes),
      fragment,
    );
  });
}

/** Returns a UDP header and `payload`, without an IP header. */
export function createUdpDatagram(source: string, destination: string, payload: Uint8Array): Buffer {
  return packFields([
    toUint16(parseEndpoint(source).port),
    toUint16(parseEndpoint(destination).port),
    toUint16(8 + payload.length),
    toUint16(0),
    payload,
  ]);
}

export function createUdpPacket(source: string, destination: string, payload: Uint8Array): Buffer {
  return createIpPacket(source, destination, 17, createUdpDatagram(source, destination, payload));
}

export interface Segment {
  sequence: number;
  /** Sets the ACK flag too. */
  acknowledgment?: number;
  flags?: number;
  payload?: Uint8Array;
}

export function createTcpPacket(
  source: string,
  destination: string,
  { sequence, acknowledgment, flags = 0, payload = EMPTY }: Segment,
): Buffer {
  const ports = (parseEndpoint(source).port << 16) | parseEndpoint(destination).port;
  const allFlags = flags | (acknowledgment === undefined ? 0 : ACK);
  const segment = packFields([
    toUint32(ports),
    toUint32(sequence),
    toUint32(acknowledgment ?? 0),
    toUint16(0x5000 | allFlags),
    toUint16(0xffff),
    toUint32(0),
    payload,
  ]);
  return createIpPacket(source, destination, 6, segment);
}

export function createEthernetFrame(ipPacket: Uint8Array): Buffer {
  return packFields([Buffer.alloc(12, 2), toUint16(ipPacket[0] >> 4 === 4 ? 0x0800 : 0x86dd), ipPacket]);
}

export interface PcapOptions {
  /** The default is Ethernet. It may include the FCS bits. */
  linkType?: number;
  isLittleEndian?: boolean;
  variant?: "microseconds" | "nanoseconds" | "modified";
}

export function encodePcap(
  frames: readonly Frame[],
  { linkType = 1, isLittleEndian = true, variant = "microseconds" }: PcapOptions = {},
): Buffer {
  const magic = { microseconds: 0xa1b2_c3d4, nanoseconds: 0xa1b2_3c4d, modified: 0xa1b2_cd34 }[variant];
  const header = packFields(
    [toUint32(magic), toUint16(2), toUint16(4), Buffer.alloc(8), toUint32(262_144), toUint32(linkType)],
    isLittleEndian,
  );
  const extension = Buffer.alloc(variant === "modified" ? 8 : 0);
  const records = frames.map(({ bytes, timeUs, wireLength = bytes.length }) => {
    const fraction = (timeUs % 1e6) * (variant === "nanoseconds" ? 1000 : 1);
    return packFields(
      [
        toUint32(Math.floor(timeUs / 1e6)),
        toUint32(fraction),
        toUint32(bytes.length),
        toUint32(wireLength),
        extension,
        bytes,
      ],
      isLittleEndian,
    );
  });
  return Buffer.concat([header, ...records]);
}

/** Collects Ethernet frames in `frames`, 10 µs apart. Tests may edit `frames` and `timeUs`. */
export class CaptureBuilder {
  frames: Frame[] = [];
  /** The time of the next frame. */
  timeUs = START_TIME_US;

  addIpPacket(ipPacket: Uint8Array): void {
    this.frames.push({ bytes: createEthernetFrame(ipPacket), timeUs: this.timeUs });
    this.timeUs += 10;
  }

  addDatagram(source: string, destination: string, payload: Uint8Array): void {
    this.addIpPacket(createUdpPacket(source, destination, payload));
  }

  addSegment(source: string, destination: string, segment: Segment): void {
    this.addIpPacket(createTcpPacket(source, destination, segment));
  }

  /** Adds a handshake unless `hasHandshake` is false, and returns the client's and the server's side. */
  openConnection(
    client: string,
    server: string,
    { hasHandshake = true, clientSequence = 1000, serverSequence = 5_000_000 } = {},
  ): { client: TcpSender; server: TcpSender } {
    if (hasHandshake) {
      this.addSegment(client, server, { sequence: clientSequence - 1, flags: SYN });
      this.addSegment(server, client, {
        sequence: serverSequence - 1,
        acknowledgment: clientSequence,
        flags: SYN,
      });
    }
    const sequences = new Map([
      [client, clientSequence],
      [server, serverSequence],
    ]);
    const sides = {
      client: new TcpSender(this, client, server, sequences),
      server: new TcpSender(this, server, client, sequences),
    };
    if (hasHandshake) sides.client.sendAck();
    return sides;
  }

  toPcap(options?: PcapOptions): Buffer {
    return encodePcap(this.frames, options);
  }
}

/** One side of a connection. Each segment acknowledges everything that the other side has sent. */
export class TcpSender {
  readonly #builder: CaptureBuilder;
  readonly #source: string;
  readonly #destination: string;
  /** The next sequence number of each endpoint. */
  readonly #sequences: Map<string, number>;

  constructor(builder: CaptureBuilder, source: string, destination: string, sequences: Map<string, number>) {
    this.#builder = builder;
    this.#source = source;
    this.#destination = destination;
    this.#sequences = sequences;
  }

  sendData(bytes: Uint8Array, segmentBytes = 1448): void {
    for (let offset = 0; offset < bytes.length; offset += segmentBytes) {
      this.#sendSegment(0, bytes.subarray(offset, offset + segmentBytes));
    }
  }

  sendAck(): void {
    this.#sendSegment(0, EMPTY);
  }

  sendFin(): void {
    this.#sendSegment(FIN, EMPTY);
  }

  sendReset(): void {
    this.#sendSegment(RST, EMPTY);
  }

  #sendSegment(flags: number, payload: Uint8Array): void {
    const sequence = this.#sequences.get(this.#source) ?? 0;
    const acknowledgment = this.#sequences.get(this.#destination);
    this.#builder.addSegment(this.#source, this.#destination, { sequence, acknowledgment, flags, payload });
    this.#sequences.set(this.#source, sequence + payload.length + (flags & FIN));
  }
}
