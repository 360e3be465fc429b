import { isUtf8 } from "node:buffer";
import { readChunks, STDIN_PATH } from "../../../util/read-file.ts";

/** Large enough for arguments and a result of the default `limits.maxMessageBytes`, in hex. */
export const MAX_LINE_BYTES = 320 * 2 ** 20;
const LINE_FEED = 0x0a;
/** The magic numbers of pcap in both byte orders and resolutions, and of pcapng. */
const CAPTURE_MAGIC = /^(?:a1b2c3d4|d4c3b2a1|a1b23c4d|4d3cb2a1|0a0d0d0a)$/;

/** Throws if `firstChunk` starts a gzip file or a packet capture. */
function checkFileType(path: string, firstChunk: Buffer): void {
  const magic = firstChunk.toString("hex", 0, 4);
  const location = formatLineLocation(path, 1);
  if (magic.startsWith("1f8b"))
    throw new Error(`${location}: expected JSON Lines, got gzip data: decompress it with 'gzip -dc'`);
  // The pcapng magic number is also valid as blank lines, but its block length has a NUL byte.
  if (CAPTURE_MAGIC.test(magic) && firstChunk.includes(0))
    throw new Error(`${location}: expected JSON Lines, got a packet capture: convert it with 'icsctl pcap'`);
}

export function formatLineLocation(path: string, lineNumber: number): string {
  return `${path === "-" ? "<stdin>" : path}:${lineNumber}`;
}

/** Streams the lines that are not blank, without a BOM or trailing whitespace. `-` is standard input. */
export async function* readLines(
  path: string,
  maxLineBytes = MAX_LINE_BYTES,
): AsyncGenerator<{ text: string; lineNumber: number }> {
  let parts: Buffer[] = [];
  let byteCount = 0;
  let lineNumber = 1;
  const createLineError = (reason: string): Error =>
    new Error(`${formatLineLocation(path, lineNumber)}: ${reason}`);
  const appendPart = (part: Buffer): void => {
    byteCount += part.length;
    if (byteCount > maxLineBytes)
      throw createLineError(`the line exceeds the limit of ${maxLineBytes} bytes`);
    parts.push(part);
  };
  const takeLine = (): string => {
    const bytes = parts.length === 1 ? parts[0] : Buffer.concat(parts);
    parts = [];
    byteCount = 0;
    if (!isUtf8(bytes)) throw createLineError("the line is not valid UTF-8");
    // Concatenated files may have a BOM on any line.
    return bytes
      .toString()
      .replace(/^\ufeff/, "")
      .trimEnd();
  };
  for await (const chunk of readChunks(path === "-" ? STDIN_PATH : path)) {
    if (lineNumber === 1 && byteCount === 0) checkFileType(path, chunk);
    let start = 0;
    for (let end = chunk.indexOf(LINE_FEED); end >= 0; end = chunk.indexOf(LINE_FEED, start)) {
      appendPart(chunk.subarray(start, end));
      const text = takeLine();
      if (text) yield { text, lineNumber };
      lineNumber++;
      start = end + 1;
    }
    if (start < chunk.length) appendPart(chunk.subarray(start));
  }
  const text = takeLine();
  if (text) yield { text, lineNumber };
}
