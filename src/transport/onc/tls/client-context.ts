import type { SecureContext } from "node:tls";
import { loadTls } from "../../../util/builtins.ts";
import type { SecuritySettings } from "../../security.ts";

const systemContexts = new WeakMap<SecuritySettings, SecureContext>();

/** Node's default is its bundled list, which lacks the authorities that an administrator has installed. */
function createSystemContext({ tls }: SecuritySettings): SecureContext {
  const { createSecureContext, getCACertificates } = loadTls();
  const systemAuthorities = getCACertificates("system");
  // A minimal container image has no authorities, so Node's list applies there.
  const otherAuthorities = getCACertificates(systemAuthorities.length > 0 ? "extra" : "default");
  const ca = [...new Set([...systemAuthorities, ...otherAuthorities])];
  return createSecureContext({ ...tls?.options, ca, minVersion: "TLSv1.3" });
}

/** Returns the context of a `tls://` client, which trusts `tls.ca` or else the system's authorities. */
export function getClientContext(settings: SecuritySettings): SecureContext {
  return settings.tls?.options.ca
    ? settings.tls.secureContext
    : systemContexts.getOrInsertComputed(settings, createSystemContext);
}
