import { deepStrictEqual, equal, ok } from "node:assert/strict";
import type { attr } from "./bench.gen.js";

const stamp = { seconds: 1_700_000_000, nanos: 500 };
const sizes = { size: 4096n, used: 4096n, fsid: 1n, fileid: 77n };
const owner = { type: 1, mode: 0o644, nlink: 1, uid: 1000, gid: 1000 } as const;

export const ATTR: attr = { ...owner, ...sizes, atime: stamp, mtime: stamp, ctime: stamp };
export const BLOB: Uint8Array = new Uint8Array(1024 * 1024).map((_, index) => index % 251);

export const touchAttr = (previous: attr): attr => ({ ...previous, nlink: previous.nlink + 1 });
export const checkTouch = (result: unknown): void => deepStrictEqual(result, { ...ATTR, nlink: 2 });
export const checkPut = (length: number): void => equal(length, BLOB.length);
export const checkGet = (blob: Uint8Array): void =>
  ok(Buffer.compare(blob, BLOB) === 0, "the result of GET differs from BLOB");
