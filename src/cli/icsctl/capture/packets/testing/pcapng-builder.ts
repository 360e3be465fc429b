import { packFields, toUint16, toUint32 } from "./capture-builder.ts";

type Fields = Parameters<typeof packFields>[0];

function padBytes(bytes: Uint8Array): Buffer {
  return Buffer.concat([bytes, Buffer.alloc(-bytes.length & 3)]);
}

/** Builds one section of a pcapng file. */
export class PcapngSection {
  readonly #blocks: Buffer[] = [];
  readonly #isLittleEndian: boolean;

  constructor(isLittleEndian = true) {
    this.#isLittleEndian = isLittleEndian;
    this.addBlock(0x0a0d_0d0a, [toUint32(0x1a2b_3c4d), toUint16(1), toUint16(0), Buffer.alloc(8, 255)]);
  }

  addBlock(type: number, fields: Fields): this {
    const body = padBytes(packFields(fields, this.#isLittleEndian));
    const length = toUint32(12 + body.length);
    this.#blocks.push(packFields([toUint32(type), length, body, length], this.#isLittleEndian));
    return this;
  }

  addInterface(
    linkType: number,
    { resolution = 6, offsetSeconds = 0, snapLength = 0, fcsBits = 0 } = {},
  ): this {
    const offset = new DataView(new ArrayBuffer(8));
    offset.setBigInt64(0, BigInt(offsetSeconds), this.#isLittleEndian);
    const values = {
      2: Buffer.from("eth10"),
      9: Buffer.of(resolution),
      13: Buffer.of(fcsBits),
      14: new Uint8Array(offset.buffer),
    };
    const options = Object.entries(values).flatMap(([code, value]) => [
      toUint16(Number(code)),
      toUint16(value.length),
      padBytes(value),
    ]);
    return this.addBlock(1, [toUint16(linkType), toUint16(0), toUint32(snapLength), ...options, toUint32(0)]);
  }

  addPacket(interfaceIndex: number, ticks: bigint, bytes: Uint8Array, isObsolete = false): this {
    const source = isObsolete ? [toUint16(interfaceIndex), toUint16(7)] : [toUint32(interfaceIndex)];
    const words = [Number(ticks >> 32n), Number(ticks & 0xffff_ffffn), bytes.length, bytes.length];
    return this.addBlock(isObsolete ? 2 : 6, [...source, ...words.map(toUint32), bytes]);
  }

  toBytes(): Buffer {
    return Buffer.concat(this.#blocks);
  }
}
