import { hasGssOption } from "./ics/client/call-options.ts";
import type { ClientOptions } from "./ics/client/create-client.ts";
import type { Ics } from "./ics/engine.ts";
import { isStream, NO_GSS_REASON } from "./user-streams.ts";
import { checkArrayOption, checkService, formatOptionValue } from "./util/validate-options.ts";

/** Throws a `TypeError` if a client's option `callbacks` is invalid, or cannot be used with `target` or `auth`. */
export function checkCallbackOption(ics: Ics, target: unknown, { callbacks, auth }: ClientOptions): void {
  checkArrayOption("callbacks", callbacks);
  if (!callbacks?.length) return;
  for (const service of callbacks) checkService(service);
  if (hasGssOption(auth))
    throw new TypeError(`the options 'callbacks' and 'auth.gss' are mutually exclusive: ${NO_GSS_REASON}`);
  if (isStream(target)) return;
  if (typeof target !== "string" || !/^(tcp|tls|unix):/i.test(target))
    throw new TypeError(
      `'callbacks' requires one tcp://, tls:// or unix:// address, or a stream, not ${formatOptionValue(target)}`,
    );
  ics.checkTarget(target);
}
