import { loadFs, loadUtil } from "./builtins.ts";

export const STDIN_PATH = "/dev/stdin";

/** Returns a message such as `permission denied`, without the code, system call and path that Node adds. */
export function getSystemErrorMessage(error: unknown): string {
  const { errno = 0, message } = error as NodeJS.ErrnoException;
  return loadUtil().getSystemErrorMap().get(errno)?.[1] ?? message;
}

export function createReadError(path: string, cause: unknown): Error {
  const { code } = cause as NodeJS.ErrnoException;
  const subject = path === STDIN_PATH ? "standard input" : `'${path}'`;
  const reason = getSystemErrorMessage(cause);
  return Object.assign(new Error(`cannot read ${subject}: ${reason}`, { cause }), { code });
}

/** Streams a regular file or a pipe. An error names `path`. */
export async function* readChunks(path: string): AsyncGenerator<Buffer> {
  try {
    // Opening /dev/stdin fails where it is a socket, as it is in a child of a Node process.
    yield* path === STDIN_PATH ? process.stdin : loadFs().createReadStream(path);
  } catch (cause) {
    throw createReadError(path, cause);
  }
}

/** Reads a regular file or a pipe to its end. A pipe has no size, so `maxBytes` is checked while reading. */
export async function readBoundedFile(path: string, maxBytes: number): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let byteCount = 0;
  for await (const chunk of readChunks(path)) {
    byteCount += chunk.length;
    if (byteCount > maxBytes)
      throw createReadError(path, new Error(`the file has more than ${maxBytes / 2 ** 20} MiB`));
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}
