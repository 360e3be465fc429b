import { isUtf8 } from "node:buffer";
import type { X509Certificate } from "node:crypto";
import type { SecureContext } from "node:tls";
import { loadCrypto, loadTls } from "../util/builtins.ts";
import { getErrorMessage } from "../util/text.ts";
import { checkOptionNames, type OptionNames } from "../util/validate-options.ts";

/** PEM certificates and a key. `ics://` requires all three fields; `tls://` requires only those that it uses. */
export interface TlsCredentials {
  /** The authorities that a peer's certificate must chain to. Each value may hold several certificates. */
  readonly ca?: string | Buffer | readonly (string | Buffer)[] | undefined;
  /** This node's certificate, followed by any intermediate certificates. Requires `key`. */
  readonly cert?: string | Buffer | undefined;
  /** The unencrypted private key of `cert`. */
  readonly key?: string | Buffer | undefined;
}

/** The options that `node.setSecurity` can replace. */
export interface Credentials {
  /**
   * The pre-shared key of `ics://` connections: 16 to 256 random bytes. Leading and trailing whitespace is trimmed
   * from UTF-8 text. With an array of up to 8, the node connects with the first, and accepts any.
   */
  readonly secret?: string | Uint8Array | readonly (string | Uint8Array)[] | undefined;
  /** The certificates of `tls://` connections, and of `ics://` connections (mutual TLS) unless `secret` is set. */
  readonly tls?: TlsCredentials | undefined;
}

/** Authentication and encryption. By default, `ics://` uses plain TCP, and can bind only loopback addresses. */
export interface Security extends Credentials {
  /**
   * Allows `ics://` to listen on non-loopback addresses without `secret` or `tls`, and excludes both. Any host that
   * can connect can then call. Default false.
   */
  readonly insecure?: boolean | undefined;
}

/** A validated `tls` option. */
export interface TlsSettings {
  /** For `tls.createServer`. `cert` and `key` are both set or both undefined. Without `ca`, Node's defaults apply. */
  readonly options: {
    readonly ca: string[] | undefined;
    readonly cert: string | undefined;
    readonly key: string | undefined;
    readonly minVersion: "TLSv1.3";
  };
  /** For `tls.connect`. Created from `options`. */
  readonly secureContext: SecureContext;
  readonly certificate: X509Certificate | undefined;
}

/** Validated settings. They are immutable, so a transport can cache what it derives from them by object identity. */
export interface SecuritySettings {
  readonly secrets: readonly Buffer[] | undefined;
  readonly tls: TlsSettings | undefined;
}

const MIN_SECRET_BYTES = 16;
const MAX_SECRET_BYTES = 256;
const MAX_SECRET_COUNT = 8;
const TLS_FIELDS: OptionNames<TlsCredentials> = { ca: true, cert: true, key: true };
/** Also matches a block that has no end line, so that a truncated file fails to parse. */
const PEM_CERTIFICATE = /-----BEGIN (?:TRUSTED |X509 )?CERTIFICATE-----[^-]*(?:-----END [\w ]+-----)?/g;

function toBuffer(name: string, value: unknown): Buffer {
  if (typeof value === "string" || value instanceof Uint8Array) return Buffer.from(value);
  throw new TypeError(
    `'${name}' must be a string or a Uint8Array, not ${value === null ? null : typeof value}`,
  );
}

function parseSecret(name: string, secret: unknown): Buffer {
  const bytes = toBuffer(name, secret);
  // The same secret may come from a file on one node, with a line break or a BOM, and a variable on another.
  const key = isUtf8(bytes) ? Buffer.from(bytes.toString().trim()) : bytes;
  if (key.length < MIN_SECRET_BYTES || key.length > MAX_SECRET_BYTES)
    throw new RangeError(
      `'${name}' has ${key.length} bytes, expected ${MIN_SECRET_BYTES} to ${MAX_SECRET_BYTES}`,
    );
  return key;
}

function parseSecrets(secret: Credentials["secret"]): Buffer[] {
  if (!Array.isArray(secret)) return [parseSecret("secret", secret)];
  if (secret.length === 0 || secret.length > MAX_SECRET_COUNT)
    throw new RangeError(`'secret' has ${secret.length} elements, expected 1 to ${MAX_SECRET_COUNT}`);
  return Array.from(secret, (each, index) => parseSecret(`secret[${index}]`, each));
}

function parseField<Value>(name: string, parseValue: () => Value): Value {
  try {
    return parseValue();
  } catch (cause) {
    throw new TypeError(`invalid '${name}': ${getErrorMessage(cause)}`, { cause });
  }
}

/** Removes the blank lines and the indentation of pasted text, which OpenSSL rejects. */
function normalizePem(name: string, value: unknown): string {
  return toBuffer(name, value)
    .toString()
    .split(/[\r\n]/)
    .map((line) => line.trim())
    .filter(Boolean)
    .join("\n");
}

function readPrivateKey(value: unknown): string {
  const key = normalizePem("tls.key", value);
  if (/^(-----BEGIN |Proc-Type: 4,)ENCRYPTED/m.test(key))
    throw new TypeError("invalid 'tls.key': it is encrypted; decrypt it with 'openssl pkey'");
  return key;
}

/** Returns each PEM block of `value`. Node ignores a `ca` that it cannot parse, and would then reject every peer. */
function splitCertificates(name: string, value: unknown): string[] {
  const blocks = normalizePem(name, value).match(PEM_CERTIFICATE);
  if (!blocks) throw new TypeError(`invalid '${name}': it contains no PEM certificate`);
  for (const block of blocks) parseField(name, () => new (loadCrypto().X509Certificate)(block));
  return blocks;
}

function parseTls(credentials: TlsCredentials): TlsSettings {
  // With a misspelt `ca`, a listener would admit every client.
  checkOptionNames("tls field", credentials, TLS_FIELDS);
  if ((credentials.cert === undefined) !== (credentials.key === undefined))
    throw new TypeError("the 'tls' option requires both 'cert' and 'key', or neither");
  const ca =
    credentials.ca === undefined
      ? undefined
      : [credentials.ca].flat().flatMap((each) => splitCertificates("tls.ca", each));
  if (ca?.length === 0) throw new TypeError("invalid 'tls.ca': the array is empty");
  if (!ca && credentials.cert === undefined)
    throw new TypeError("the 'tls' option requires 'ca', or 'cert' and 'key', or all three");
  const cert =
    credentials.cert === undefined ? undefined : splitCertificates("tls.cert", credentials.cert).join("\n");
  const key = cert && readPrivateKey(credentials.key);
  const { X509Certificate, createPrivateKey } = loadCrypto();
  const certificate = cert === undefined ? undefined : new X509Certificate(cert);
  if (
    certificate &&
    !certificate.checkPrivateKey(parseField("tls.key", () => createPrivateKey(key as string)))
  )
    throw new TypeError("invalid 'tls.key': it is not the private key of 'tls.cert'");
  const options = { ca, cert, key, minVersion: "TLSv1.3" } as const;
  return {
    options,
    certificate,
    secureContext: parseField("tls", () => loadTls().createSecureContext(options)),
  };
}

function parseCredentials({ secret, tls }: Credentials, previous?: SecuritySettings): SecuritySettings {
  return {
    secrets: secret === undefined ? previous?.secrets : parseSecrets(secret),
    tls: tls ? parseTls(tls) : previous?.tls,
  };
}

function describeIcsSecurity({ secrets, tls }: SecuritySettings): string {
  if (secrets) return "'secret'";
  return tls ? "'tls'" : "plain text";
}

function checkReplacement(previous: SecuritySettings, next: SecuritySettings): void {
  const [previousKind, nextKind] = [previous, next].map(describeIcsSecurity);
  if (previousKind !== nextKind)
    throw new TypeError(
      `setSecurity cannot change ics:// from ${previousKind} to ${nextKind}: create a new node`,
    );
  // Without `ca`, a listener would stop requiring client certificates, and a client would trust public authorities.
  const removedField = (Object.keys(TLS_FIELDS) as (keyof TlsCredentials)[]).find(
    (name) => previous.tls?.options[name] && !next.tls?.options[name],
  );
  if (removedField) throw new TypeError(`setSecurity cannot remove 'tls.${removedField}'`);
  const certificate = next.tls === previous.tls ? undefined : next.tls?.certificate;
  const time = new Date();
  if (certificate && (time < certificate.validFromDate || time > certificate.validToDate)) {
    throw new RangeError(
      `invalid 'tls.cert': it is valid only from ${certificate.validFrom} to ${certificate.validTo}`,
    );
  }
}

/** The security settings of one node. A transport reads `current` for each new connection. */
export class SecurityHolder {
  readonly isInsecure: boolean;
  #current: SecuritySettings;

  /** Throws a `TypeError` or `RangeError` for invalid options. */
  constructor(options: Security = {}) {
    this.isInsecure = options.insecure === true;
    if (this.isInsecure && (options.secret !== undefined || options.tls))
      throw new TypeError("the option 'insecure' is mutually exclusive with 'secret' and 'tls'");
    this.#current = parseCredentials(options);
  }

  get current(): SecuritySettings {
    return this.#current;
  }

  /** Replaces the options that `credentials` sets, and keeps the other. If it throws, nothing has changed. */
  update(credentials: Credentials): void {
    checkOptionNames("setSecurity option", credentials, { secret: true, tls: true });
    if (credentials.secret === undefined && !credentials.tls)
      throw new TypeError("setSecurity requires 'secret' or 'tls'");
    const next = parseCredentials(credentials, this.#current);
    checkReplacement(this.#current, next);
    this.#current = next;
  }
}
