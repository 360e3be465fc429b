// Parses and formats the raw, hex and base64 encodings that `--format` selects.
import { Option } from "commander";
import { getLineAndColumn } from "../../../../xdr/text/line-and-column.ts";
import { decodeUtf8 } from "./read-input.ts";

export type ByteFormat = "raw" | "hex" | "base64";

const MAX_DUMP_COLUMNS = 256;

export function createFormatOption(): Option {
  return new Option("-f, --format <format>", "the encoding of the XDR bytes")
    .choices(["raw", "hex", "base64"])
    .default("raw");
}

function throwSyntaxError(text: string, offset: number, reason: string): never {
  const { line, column } = getLineAndColumn(text, offset);
  throw new Error(`${reason} (at line ${line}, column ${column})`);
}

/**
 * Detects the offset column of a hex dump, which would otherwise parse as data. A leading group of zeros is an
 * offset if it ends in a colon, if single bytes follow it, or if the second line starts with the first line's byte count.
 */
function startsWithOffset(text: string): boolean {
  const [first, second = ""] = text.trimStart().split(/[\r\n]+/, 2);
  const [firstWord, ...words] = first.split(/\s+/, MAX_DUMP_COLUMNS);
  if (!/^(0x)?0{4,}:?$/i.test(firstWord) || words.length === 0) return false;
  return (
    firstWord.endsWith(":") ||
    words[0].length === 2 ||
    Number.parseInt(second, 16) === words.join("").length / 2
  );
}

function fromHex(text: string): Uint8Array {
  if (startsWithOffset(text)) {
    throwSyntaxError(
      text,
      text.indexOf("0"),
      "the hex input appears to start with a column of offsets: remove the column, or remove the whitespace if it is data",
    );
  }
  const bytes = Buffer.alloc(text.length >> 1);
  let length = 0;
  for (const { 0: word, index } of text.matchAll(/[^\s,:]+/g)) {
    const digits = word.replace(/^0x/i, "");
    const invalidMatch = /[^\da-f]/iu.exec(digits);
    if (invalidMatch)
      throwSyntaxError(
        text,
        index + word.length - digits.length + invalidMatch.index,
        `invalid hex digit '${invalidMatch[0]}'`,
      );
    // Each group is validated separately, since concatenating the groups would parse `0x1 0x2` as one byte.
    if (digits.length % 2 !== 0)
      throwSyntaxError(
        text,
        index,
        `hex group has an odd number of digits (${digits.length}): expected two per byte`,
      );
    length += bytes.write(digits, length, "hex");
  }
  return bytes.subarray(0, length);
}

function fromBase64(text: string): Uint8Array {
  // `Buffer.from` silently skips invalid characters and stops at the first `=`, so validate first.
  const invalidMatch = /[^\w\s+/=-]|=(?=\s*[^\s=])/u.exec(text);
  if (invalidMatch)
    throwSyntaxError(text, invalidMatch.index, `unexpected character '${invalidMatch[0]}' in base64 input`);
  const digits = text.replace(/[\s=]+/g, "");
  if (digits.length % 4 === 1)
    throw new Error(
      `truncated base64 input: ${digits.length} characters do not encode a whole number of bytes`,
    );
  return Buffer.from(digits, "base64");
}

export function parseBytes(input: Uint8Array, format: ByteFormat): Uint8Array {
  if (format === "raw") return input;
  return format === "hex" ? fromHex(decodeUtf8(input)) : fromBase64(decodeUtf8(input));
}

export function formatBytes(bytes: Uint8Array, format: ByteFormat): Uint8Array | string {
  return format === "raw" ? bytes : `${Buffer.from(bytes).toString(format)}\n`;
}
