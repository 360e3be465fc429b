/**
 * An NFS client: `client.ts ADDRESS EXPORT [AUTH_JSON]`. Reads one command per input line, such as `["readFile", "a.txt"]`,
 * and prints each result as a line of JSON.
 */
import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { createNode } from "ics-rpc";
import { computeSha256 } from "./sha256.ts";
import { createmode3, MOUNT_V3, NFS_V3, nfsstat3, stable_how, time_how } from "./stubs.ts";

const [address, exported, authJson = "{}"] = process.argv.slice(2);
const BLOCK_BYTES = address.startsWith("udp:") ? 8192 : 1 << 20;

const node = await createNode();
const nfs = node.client(NFS_V3, address, { auth: JSON.parse(authJson) });
const { mountinfo } = await node.client(MOUNT_V3, address, { auth: {} }).MOUNT3_MNT(exported);
const dir = { data: mountinfo.fhandle };

async function unwrapResult(call) {
  const { status, resok } = await call;
  if (status !== nfsstat3.NFS3_OK) throw new Error(`NFS call failed with nfsstat3 ${status}`);
  return resok;
}

const lookUpFile = (name: string) => unwrapResult(nfs.NFS3_LOOKUP({ what: { dir, name } }));

/** Returns the offset of each block in a file of `size` bytes. */
const getBlockOffsets = (size: number) =>
  Array.from({ length: Math.ceil(size / BLOCK_BYTES) }, (_, index) => index * BLOCK_BYTES);

const commands = {
  async listFiles() {
    const names: string[] = [];
    let from = { cookie: 0n, cookieverf: new Uint8Array(8) };
    for (;;) {
      const request = { dir, ...from, dircount: BLOCK_BYTES / 16, maxcount: BLOCK_BYTES / 4 };
      const { cookieverf, reply } = await unwrapResult(nfs.NFS3_READDIRPLUS(request));
      names.push(...reply.entries.map(({ name }) => name));
      if (reply.eof) return names.filter((name) => name !== "." && name !== "..");
      from = { cookie: reply.entries.at(-1).cookie, cookieverf };
    }
  },

  /** Looks up `name` in `callCount` concurrent calls, and returns the number of results. */
  async lookUpConcurrently(name: string, callCount: string) {
    return (await Promise.all(Array.from({ length: Number(callCount) }, () => lookUpFile(name)))).length;
  },

  /** Returns the SHA-256 digest of the file `name`. */
  async readFile(name: string) {
    const { object: file, obj_attributes } = await lookUpFile(name);
    const reads = getBlockOffsets(Number(obj_attributes.attributes.size)).map((offset) =>
      unwrapResult(nfs.NFS3_READ({ file, offset: BigInt(offset), count: BLOCK_BYTES })),
    );
    return computeSha256(Buffer.concat((await Promise.all(reads)).map(({ data }) => data)));
  },

  /** Copies the local file `source` to `name` on the server, and returns the number of bytes written. */
  async writeFile(name: string, source: string) {
    const content = readFileSync(source);
    const [unset, untouched] = [{ set_it: false }, { set_it: time_how.DONT_CHANGE }];
    const mode = { set_it: true, mode: 0o644 };
    const obj_attributes = { mode, uid: unset, gid: unset, size: unset, atime: untouched, mtime: untouched };
    const how = { mode: createmode3.UNCHECKED, obj_attributes };
    const file = (await unwrapResult(nfs.NFS3_CREATE({ where: { dir, name }, how }))).obj.handle;
    const writes = getBlockOffsets(content.length).map((offset) => {
      const data = content.subarray(offset, offset + BLOCK_BYTES);
      const stable = stable_how.UNSTABLE;
      return unwrapResult(nfs.NFS3_WRITE({ file, offset: BigInt(offset), count: data.length, stable, data }));
    });
    const written = (await Promise.all(writes)).reduce((sum, { count }) => sum + count, 0);
    await unwrapResult(nfs.NFS3_COMMIT({ file, offset: 0n, count: 0 }));
    return written;
  },
};

for await (const line of createInterface(process.stdin)) {
  const [command, ...args] = JSON.parse(line);
  console.log(JSON.stringify(await commands[command](...args)));
}
await node.close();
