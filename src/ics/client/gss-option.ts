import { describeValue } from "../../../xdr/error.ts";
import { checkOptionNames, formatOptionValue, type OptionNames } from "../../util/validate-options.ts";
import { encodeCredential } from "../common/credentials.ts";
import { createNotRunFailure } from "../common/errors.ts";
import type { GssProtection, GssTarget, Link, ProgramVersion } from "../common/transport.ts";
import { type CallOptions, type GssAuth, hasGssOption } from "./call-options.ts";

type AuthOption = NonNullable<CallOptions["auth"]>;

export const GSS_PROTECTIONS: readonly GssProtection[] = ["authentication", "integrity", "privacy"];

const GSS_FIELDS: OptionNames<GssAuth> = { service: true, protection: true };

export function isGssServiceName(name: string): boolean {
  return typeof name === "string" && /^[^\s\p{Cc}@]+@[^\s\p{Cc}@]+$/u.test(name);
}

/** Returns `auth.gss` with its default. Throws a `TypeError` if it is invalid. */
function resolveGssOption({ gss, ...sysFields }: AuthOption): Pick<GssTarget, "service" | "protection"> {
  const [sysField] = Object.entries(sysFields).find(([, value]) => value !== undefined) ?? [];
  if (sysField)
    throw new TypeError(`auth.gss and auth.${sysField} are mutually exclusive: a call has one credential`);
  if (!gss) throw new TypeError(`auth.gss must be an object, not ${describeValue(gss)}`);
  checkOptionNames("auth.gss field", gss, GSS_FIELDS);
  const { service, protection = "privacy" } = gss;
  if (!isGssServiceName(service))
    throw new TypeError(
      `auth.gss.service must be SERVICE@HOST, such as nfs@files, not ${formatOptionValue(service)}`,
    );
  if (!GSS_PROTECTIONS.includes(protection))
    throw new TypeError(
      `auth.gss.protection must be one of ${GSS_PROTECTIONS.join(", ")}, not ${formatOptionValue(protection)}`,
    );
  return { service, protection };
}

export function createGssTarget(auth: AuthOption, { program, version }: ProgramVersion): GssTarget {
  const { service, protection } = resolveGssOption(auth);
  return { service, protection, program, version, key: `${program} ${version} ${protection} ${service}` };
}

/** Throws a `TypeError` if `auth.gss` is present and invalid. */
export function checkGssOption(auth: CallOptions["auth"]): void {
  if (auth && hasGssOption(auth)) resolveGssOption(auth);
}

/** Validates `auth`, and returns a copy that is unaffected by later mutation. */
export function copyAuthOption(auth: CallOptions["auth"]): CallOptions["auth"] {
  if (!auth) return undefined;
  if (hasGssOption(auth)) return { gss: resolveGssOption(auth) };
  encodeCredential(auth);
  return { ...auth, gids: auth.gids?.slice() };
}

/** Creates the link for `auth.gss` to an address whose transport lacks it. Every call fails, and none is sent. */
export function createUnsupportedGssLink(
  address: string,
  reason = `auth.gss requires an ONC RPC address, not ${address}: ics:// authenticates with the node's 'secret' or 'tls' option`,
): Link {
  const failure = createNotRunFailure("AUTH_ERROR", reason);
  return { send: () => failure, wouldThrottle: () => false, close: async () => {}, destroy: () => {} };
}
