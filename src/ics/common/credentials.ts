import { Reader } from "../../../xdr/index.ts";
import { loadFs, loadOs } from "../../util/builtins.ts";
import { checkOptionNames, type OptionNames } from "../../util/validate-options.ts";
import { xdr_sys_credential } from "./credentials.gen.ts";
import type { AuthSys, Slice } from "./transport.ts";

/** The id of the user `nobody`, used on platforms that have no uid or gid. */
const NOBODY = 65_534;

const FIELDS: OptionNames<AuthSys> = { stamp: true, machinename: true, uid: true, gid: true, gids: true };

const MAX_GROUP_COUNT = 16;

let ownHostname: string | undefined;
let cachedGroups: { readonly key: string; readonly gids: number[] } | undefined;

/** `process.getgroups()` appends the effective gid where getgroups(2) omits it. Linux reports the exact list. */
function readKernelGroups(): number[] | undefined {
  try {
    const [, list] = /^Groups:(.*)$/m.exec(loadFs().readFileSync("/proc/self/status", "latin1")) ?? [];
    return list === undefined ? undefined : (list.match(/\d+/g) ?? []).map(Number);
  } catch {
    return undefined;
  }
}

/** The groups that libtirpc's `authunix_create_default` sends. */
function getSupplementaryGroups(): number[] {
  const gids = process.getgroups?.() ?? [];
  const key = `${process.getegid?.()}:${gids}`;
  if (cachedGroups?.key !== key)
    cachedGroups = { key, gids: (readKernelGroups() ?? gids).slice(0, MAX_GROUP_COUNT) };
  return cachedGroups.gids;
}

/**
 * Encodes `auth`, with this process's values for missing fields. `gids` defaults to the process's groups only if
 * neither `uid` nor `gid` is set.
 */
export function encodeCredential(auth: Partial<AuthSys>): Uint8Array {
  checkOptionNames("auth field", auth, FIELDS);
  const isOwnIdentity = auth.uid === undefined && auth.gid === undefined;
  ownHostname ??= loadOs().hostname();
  return xdr_sys_credential.encode({
    stamp: auth.stamp ?? 0,
    machinename: auth.machinename ?? ownHostname,
    uid: auth.uid ?? process.geteuid?.() ?? NOBODY,
    gid: auth.gid ?? process.getegid?.() ?? NOBODY,
    gids: (auth.gids as number[] | undefined) ?? (isOwnIdentity ? getSupplementaryGroups() : []),
  });
}

const reader = new Reader({ tolerant: true });

/** Decodes the credential from `start` to `end` of `message`. Returns undefined if it is malformed. */
export function decodeCredential(message: Slice, start: number, end: number): AuthSys | undefined {
  reader.open(message.bytes, message.view, start, end, false);
  try {
    return xdr_sys_credential.read(reader);
  } catch {
    return undefined;
  } finally {
    reader.close();
  }
}
