/** A read-only NFS server, with its own portmapper, for the files of one directory: `server.ts DIRECTORY`. */
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { createNode, servePortmapper } from "ics-rpc";
import { ftype3, MOUNT_V3, mountstat3, NFS_V3, nfsstat3 } from "./stubs.ts";

const AUTH_SYS = 1;
const BLOCK_BYTES = 1 << 20;
const ENTRIES_PER_REPLY = 8;
const EPOCH = { seconds: 0, nseconds: 0 };
const ABSENT = { attributes_follow: false };

function createInode(id: number, name: string, type: number, content: Buffer) {
  const [fileid, size] = [BigInt(id + 1), BigInt(content.length)];
  const attributes = {
    ...{ type, mode: 0o555, nlink: 1, uid: 0, gid: 0, size, used: size, fsid: 1n, fileid },
    ...{ rdev: { specdata1: 0, specdata2: 0 }, atime: EPOCH, mtime: EPOCH, ctime: EPOCH },
  };
  const handle = { data: Buffer.from(String(id)) };
  return { name, content, fileid, handle, described: { attributes_follow: true, attributes } };
}

const directory = process.argv[2];
const root = createInode(0, "", ftype3.NF3DIR, Buffer.alloc(0));
const files = readdirSync(directory).map((name, index) =>
  createInode(index + 1, name, ftype3.NF3REG, readFileSync(join(directory, name))),
);
const inodes = [root, ...files];
const findInode = ({ data }) => inodes[Number(Buffer.from(data).toString())];
const createOkResult = (resok) => ({ status: nfsstat3.NFS3_OK, resok });

servePortmapper(await createNode({ listen: ["tcp://127.0.0.1:111", "udp://127.0.0.1:111"] }));

const node = await createNode({ listen: ["tcp://127.0.0.1:2049", "udp://127.0.0.1:2049"] });
node.serve(MOUNT_V3, {
  MOUNT3_MNT: (path) =>
    path === directory
      ? { fhs_status: mountstat3.MNT3_OK, mountinfo: { fhandle: root.handle.data, auth_flavors: [AUTH_SYS] } }
      : { fhs_status: mountstat3.MNT3ERR_NOENT },
});
node.serve(NFS_V3, {
  NFS3_FSINFO: () =>
    createOkResult({
      ...{ obj_attributes: root.described, rtmax: BLOCK_BYTES, rtpref: BLOCK_BYTES, rtmult: 4096 },
      ...{ wtmax: BLOCK_BYTES, wtpref: BLOCK_BYTES, wtmult: 4096, dtpref: 4096 },
      ...{ maxfilesize: 1n << 31n, time_delta: { seconds: 1, nseconds: 0 }, properties: 0 },
    }),
  NFS3_GETATTR: ({ object }) => createOkResult({ obj_attributes: findInode(object).described.attributes }),
  NFS3_ACCESS: ({ object, access }) =>
    createOkResult({ obj_attributes: findInode(object).described, access }),
  NFS3_LOOKUP({ what }) {
    const file = files.find(({ name }) => name === what.name);
    if (!file) return { status: nfsstat3.NFS3ERR_NOENT, resfail: { dir_attributes: ABSENT } };
    return createOkResult({ object: file.handle, obj_attributes: file.described, dir_attributes: ABSENT });
  },
  NFS3_READ({ file, offset, count }) {
    const { content, described: postOpAttributes } = findInode(file);
    const end = Number(offset) + count;
    const data = content.subarray(Number(offset), end);
    return createOkResult({
      file_attributes: postOpAttributes,
      count: data.length,
      eof: end >= content.length,
      data,
    });
  },
  NFS3_READDIRPLUS({ cookie, cookieverf }) {
    const end = Number(cookie) + ENTRIES_PER_REPLY;
    const entries = files
      .slice(Number(cookie), end)
      .map(({ fileid, name, described: postOpAttributes, handle }, index) => ({
        fileid,
        name,
        cookie: cookie + BigInt(index + 1),
        name_attributes: postOpAttributes,
        name_handle: { handle_follows: true, handle },
      }));
    return createOkResult({
      dir_attributes: root.described,
      cookieverf,
      reply: { entries, eof: end >= files.length },
    });
  },
});
await node.register();
console.log("ready");
