import { readBoundedFile, STDIN_PATH } from "../../../util/read-file.ts";

/** Large enough for a message of the maximum size, encoded as space-separated hex. */
const MAX_INPUT_BYTES = 256 * 2 ** 20;
const MAX_CREDENTIAL_BYTES = 4 * 2 ** 20;

/** Reads all of `file`, or of standard input if `file` is `-`. */
export function readInput(file: string): Promise<Buffer> {
  return readBoundedFile(file === "-" ? STDIN_PATH : file, MAX_INPUT_BYTES);
}

/** Reads secret and PEM files, in order. A path that is repeated is read once, since it may be a pipe. */
export async function readCredentials(
  paths: readonly (string | undefined)[],
): Promise<(Buffer | undefined)[]> {
  const contents = new Map<string | undefined, Buffer>();
  for (const path of new Set(paths)) {
    if (path !== undefined) contents.set(path, await readBoundedFile(path, MAX_CREDENTIAL_BYTES));
  }
  return paths.map((path) => contents.get(path));
}

/** Strips a BOM. Throws for invalid UTF-8, since substituting U+FFFD would change the value. */
export function decodeUtf8(input: Uint8Array): string {
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(input);
  } catch {
    throw new Error("the input is not valid UTF-8");
  }
}
