import { createReadError, STDIN_PATH } from "../../../../util/read-file.ts";
import { CaptureParser } from "./capture-parser.ts";
import { CaptureFormatError } from "./container.ts";
import { decompressChunks, readLargeChunks } from "./input.ts";
import type { CaptureSink } from "./sink.ts";
import type { SkipCounters } from "./skip-counters.ts";

/**
 * Streams the pcap or pcapng capture at `path` (`-` for standard input), which may be compressed with gzip, into
 * `sink`. A truncated capture is counted in `counters`. For a corrupt one, everything before the corruption is
 * delivered and every stream is ended, and then the promise rejects.
 */
export async function readCapture(path: string, sink: CaptureSink, counters: SkipCounters): Promise<void> {
  const inputPath = path === "-" ? STDIN_PATH : path;
  const parser = new CaptureParser(sink, counters);
  let readBytes = 0;
  async function* countBytes(): AsyncGenerator<Buffer> {
    for await (const chunk of readLargeChunks(inputPath)) {
      readBytes += chunk.length;
      yield chunk;
    }
  }
  try {
    for await (const chunk of decompressChunks(countBytes(), counters)) {
      parser.parseChunk(chunk);
      await sink.onChunkEnd(readBytes, parser.timeUs);
    }
    parser.checkComplete();
  } catch (error) {
    if (!(error instanceof CaptureFormatError)) throw error;
    parser.endStreams();
    throw createReadError(inputPath, error);
  }
  parser.endStreams();
}
