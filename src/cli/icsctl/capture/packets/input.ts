import { open } from "node:fs/promises";
import { createGunzip } from "node:zlib";
import { createReadError, readChunks, STDIN_PATH } from "../../../../util/read-file.ts";
import { CaptureFormatError } from "./container.ts";
import type { SkipCounters } from "./skip-counters.ts";

const CHUNK_BYTES = 2 ** 20;
const GZIP_MAGIC = 0x1f8b;

/** Yields the bytes of a file or pipe as they arrive. A chunk is valid only until the next one is requested. */
export async function* readLargeChunks(path: string): AsyncGenerator<Buffer> {
  if (path === STDIN_PATH) return yield* readChunks(path);
  try {
    await using file = await open(path);
    const buffer = Buffer.allocUnsafe(CHUNK_BYTES);
    for (;;) {
      const { bytesRead } = await file.read(buffer);
      if (bytesRead === 0) return;
      yield buffer.subarray(0, bytesRead);
    }
  } catch (cause) {
    throw createReadError(path, cause);
  }
}

/** Decompresses `chunks` if they start with gzip's magic number, and otherwise yields them unchanged. */
export async function* decompressChunks(
  chunks: AsyncIterable<Buffer>,
  counters: SkipCounters,
): AsyncGenerator<Buffer> {
  let prefix: Buffer | undefined = Buffer.alloc(0);
  let decompressor: Decompressor | undefined;
  for await (let chunk of chunks) {
    if (prefix) {
      chunk = prefix = Buffer.concat([prefix, chunk]);
      if (chunk.length < 2) continue;
      if (chunk.readUInt16BE() === GZIP_MAGIC) decompressor = new Decompressor(counters);
      prefix = undefined;
    }
    if (decompressor) yield* decompressor.decompressChunk(chunk);
    else yield chunk;
  }
  if (prefix) yield prefix;
  if (decompressor) yield* decompressor.decompressChunk(undefined);
}

/** Reads all the output of one chunk before it takes the next. A pipeline discards buffered output on an error. */
class Decompressor {
  readonly #gunzip = createGunzip({ chunkSize: CHUNK_BYTES / 4 });
  readonly #counters: SkipCounters;
  #notify: (() => void) | undefined;

  constructor(counters: SkipCounters) {
    this.#counters = counters;
    for (const event of ["readable", "error", "close"]) this.#gunzip.on(event, () => this.#notify?.());
  }

  /** An undefined `chunk` ends the input. */
  async *decompressChunk(chunk: Buffer | undefined): AsyncGenerator<Buffer> {
    const gunzip = this.#gunzip;
    let isWritten = false;
    if (chunk) {
      gunzip.write(chunk, () => {
        isWritten = true;
        this.#notify?.();
      });
    } else {
      gunzip.end();
    }
    for (;;) {
      const output: Buffer | null = gunzip.read();
      if (output) yield output;
      else if (isWritten || gunzip.destroyed) break;
      else await new Promise<void>((resolve) => (this.#notify = resolve));
    }
    const error: NodeJS.ErrnoException | null = gunzip.errored;
    if (error?.code === "Z_BUF_ERROR") this.#counters.add("truncated gzip streams");
    else if (error) throw new CaptureFormatError(`invalid gzip data: ${error.message}`);
  }
}
