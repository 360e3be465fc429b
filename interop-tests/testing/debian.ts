import type { Unit } from "../../src/cli/icsctl/wirecheck/rpcgen-source.ts";
import type { Requirements } from "./peers.ts";

const RPCSVC_PROTO = `bootparam_prot key_prot klm_prot mount nfs_prot nlm_prot rex rquota rstat rusers sm_inter spray`;
const LIBNSL = "nis nis_callback nis_object yp yppasswd";

function listRpcsvcFiles(names: string, debianPackage: string): Requirements {
  return Object.fromEntries(names.split(" ").map((name) => [`/usr/include/rpcsvc/${name}.x`, debianPackage]));
}

/** The 19 `.x` files that Debian ships. */
export const DEBIAN_FILES: Requirements = {
  ...listRpcsvcFiles(RPCSVC_PROTO, "rpcsvc-proto"),
  ...listRpcsvcFiles(LIBNSL, "libnsl-dev"),
  "/usr/include/tirpc/rpc/rpcb_prot.x": "libtirpc-dev",
  "/usr/include/tirpc/rpcsvc/crypt.x": "libtirpc-dev",
};

export const DEBIAN_UNITS: readonly (Unit & { name: string })[] = Object.keys(DEBIAN_FILES).map((file) => ({
  name: file.replace(/.*\//, ""),
  files: [file],
}));
