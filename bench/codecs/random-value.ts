import {
  type Field,
  getIntegerRange,
  type Schema,
  type Type,
  type TypeDefinition,
  toStruct,
  type Union,
} from "../../idl/schema.ts";
import type { Random } from "../../interop-tests/faults/random.ts";
import {
  findTerminatingArms,
  listReachableArms,
  listUnlabelledTags,
} from "../../src/cli/icsctl/values/union-arms.ts";
import { createBytes } from "./workloads.ts";

/** The maximum nesting of unions, optionals and sequences. Below it, only minimal values are generated. */
const MAX_DEPTH = 8;
/** The maximum length of the outermost array or list, of one nested in it, and so on. */
const MAX_SEQUENCE_LENGTHS = [24, 4, 2];
const MAX_OPAQUE_BYTES = 4096;
const ASCII_TEXT = "home/projects/quarterly-report_final.v2.txt/";
const NON_ASCII_TEXTS = ["Größenänderung für Übersicht ", "отчёт за квартал ", "会議の議事録と資料 "];

/**
 * Returns the encoding of a random value of `root`, with lengths that are typical of RPC messages. The
 * encoding is written directly, so that it does not depend on any of the codecs that are measured.
 */
export function generateEncoding(schema: Schema, root: TypeDefinition, random: Random): Uint8Array {
  const terminatingArms = findTerminatingArms(schema);
  const chunks: Uint8Array[] = [];
  let sequenceDepth = 0;

  const isOneIn = (count: number): boolean => random.nextInteger(1, count) === 1;
  /** Every bit length is equally likely, so that both small and large integers occur. */
  const drawInteger = (max: number): number =>
    random.nextInteger(0, Math.min(max, 2 ** random.nextInteger(1, 32) - 1));
  const drawBytes = (length: number): Uint8Array => createBytes(length, random.nextInteger(0, 0xffff));

  function writeWord(word: number): void {
    chunks.push(Uint8Array.of(word >>> 24, word >>> 16, word >>> 8, word));
  }

  function writeBytes(bytes: Uint8Array, isFixed: boolean): void {
    if (!isFixed) writeWord(bytes.length);
    chunks.push(bytes, new Uint8Array(-bytes.length & 3));
  }

  function drawText(maxBytes: number): Uint8Array {
    const source = isOneIn(16) ? random.pickElement(NON_ASCII_TEXTS) : ASCII_TEXT;
    const length = isOneIn(4) ? random.nextInteger(25, 100) : random.nextInteger(3, 24);
    const bytes = new Uint8Array(Math.min(maxBytes, length));
    return bytes.subarray(0, new TextEncoder().encodeInto(source.repeat(8), bytes).written);
  }

  function writeSequence(depth: number, writeElements: (length: number) => void): void {
    const maxLength = depth < MAX_DEPTH ? (MAX_SEQUENCE_LENGTHS[sequenceDepth] ?? 1) : 0;
    sequenceDepth++;
    writeElements(random.nextInteger(0, maxLength));
    sequenceDepth--;
  }

  function writeFields(fields: readonly Field[], depth: number): void {
    for (const [index, { type }] of fields.entries()) {
      if (fields[index + 1]?.isBoundedByPrevious) writeWord(MAX_OPAQUE_BYTES);
      else writeType(type, depth);
    }
  }

  function writeUnion(union: Union, depth: number): void {
    const arms = listReachableArms(union);
    // A default arm is usually the error case of a result.
    const candidates =
      arms.length === 1 || isOneIn(4) ? arms : arms.filter(({ labels }) => labels.length > 0);
    const { labels, field } =
      (depth >= MAX_DEPTH && terminatingArms.get(union)) || random.pickElement(candidates);
    writeWord(
      labels.length > 0 ? random.pickElement(labels).value : random.pickElement(listUnlabelledTags(union)),
    );
    if (field) writeType(field.type, depth + 1);
  }

  function writeDefinition(definition: TypeDefinition, depth: number): void {
    if (definition.kind === "extern") throw new Error(`extern type ${definition.name} has no XDR definition`);
    if (definition.kind === "typedef") writeType(definition.type, depth);
    else if (definition.kind === "enum") writeWord(random.pickElement(definition.members).value);
    else if (definition.kind === "union") writeUnion(definition, depth);
    else if (!definition.link) writeFields(definition.fields, depth);
    else
      writeSequence(depth, (successorCount) => {
        for (let remaining = successorCount; remaining >= 0; remaining--) {
          writeFields(definition.fields, depth + 1);
          writeWord(Number(remaining > 0));
        }
      });
  }

  function writeType(type: Type, depth: number): void {
    switch (type.kind) {
      case "int":
        // Plain `char` may be signed or unsigned in C, and only 0 to 127 is valid for both.
        writeWord(drawInteger(type.signed === "either" ? 127 : getIntegerRange(type)[1]));
        break;
      case "hyper":
        writeWord(isOneIn(4) ? drawInteger(2 ** 31 - 1) : 0);
        writeWord(drawInteger(2 ** 32 - 1));
        break;
      case "bool":
        writeWord(random.nextInteger(0, 1));
        break;
      case "float":
      case "double":
        // In both formats, a first word in this range is a finite number of at least 2.
        writeWord(random.nextInteger(0x4000_0000, 0x4200_0000));
        writeBytes(drawBytes(type.kind === "double" ? 4 : 0), true);
        break;
      case "quadruple":
        writeBytes(drawBytes(16), true);
        break;
      case "string":
        writeBytes(drawText(type.size), false);
        break;
      case "opaque": {
        const isPayload = type.size >= MAX_OPAQUE_BYTES && isOneIn(8);
        const length = isPayload ? random.nextInteger(256, MAX_OPAQUE_BYTES) : random.nextInteger(8, 48);
        writeBytes(drawBytes(type.fixed ? type.size : Math.min(length, type.size)), type.fixed);
        break;
      }
      case "array":
        writeSequence(depth, (drawnLength) => {
          const length = type.fixed ? type.size : Math.min(drawnLength, type.size);
          if (!type.fixed) writeWord(length);
          for (let index = 0; index < length; index++) writeType(type.element, depth + 1);
        });
        break;
      case "optional": {
        const isPresent = depth < MAX_DEPTH && !isOneIn(toStruct(type.element)?.link ? 8 : 4);
        writeWord(Number(isPresent));
        if (isPresent) writeType(type.element, depth + 1);
        break;
      }
      case "named":
        writeDefinition(type.definition, depth);
        break;
    }
  }

  writeDefinition(root, 0);
  return Buffer.concat(chunks);
}
