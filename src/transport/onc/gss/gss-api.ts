/** Credentials and contexts (RFC 2743). Every function is synchronous, and only an initiator's `processToken` contacts the KDC. */
import { GSS_C_GSS_CODE, GSS_S_FAILURE, GssError, getLibrary, isError } from "./gss-library.ts";

const GSS_S_CONTINUE_NEEDED = 1;
const GSS_C_ACCEPT = 2;
const GSS_C_INDEFINITE = 0xffff_ffff;
/** Without the replay and sequence flags, since RPCSEC_GSS has its own window and allows reordering. */
const GSS_C_MUTUAL_FLAG = 2;

/** Loads `node:ffi` and the library. If either is missing, throws an `Error` that says what to install. */
export function loadGssApi(): void {
  getLibrary();
}

/** Returns the library's text for a peer's major status. A minor status has a meaning only in its own process. */
export function formatMajorStatus(major: number): string {
  return getLibrary().formatStatus(major, GSS_C_GSS_CODE);
}

/** A server's keys, from the default keytab (`KRB5_KTNAME`). It holds native memory until `dispose`. */
export class AcceptorCredential {
  /** The `gss_cred_id_t`. */
  readonly handle = new BigUint64Array(1);

  /** `service` is a host-based name, such as `nfs@files`. Throws a `GssError` if the keytab has no key for it. */
  constructor(service: string) {
    const library = getLibrary();
    const { functions, minor, mechanismSet } = library;
    library.withServiceName(service, (name) =>
      library.checkStatus(
        functions.gss_acquire_cred(
          minor,
          name,
          0,
          mechanismSet.address,
          GSS_C_ACCEPT,
          this.handle,
          null,
          null,
        ),
        `acquire the keys of ${service}`,
      ),
    );
  }

  dispose(): void {
    const { functions, minor } = getLibrary();
    if (this.handle[0] !== 0n) functions.gss_release_cred(minor, this.handle);
    this.handle[0] = 0n;
  }
}

/**
 * A Kerberos 5 security context. It holds native memory until `dispose` or `exportContext`, also after
 * `processToken` throws. After either, its methods throw or report failure.
 */
export class GssContext {
  /** True once `processToken` needs no further token. */
  isEstablished = false;
  private readonly library = getLibrary();
  /** The `gss_ctx_id_t`. */
  private readonly handle = new BigUint64Array(1);
  /** An initiator's service name, or an acceptor's keys. Undefined once no further token is valid. */
  private source: string | AcceptorCredential | undefined;

  private constructor(source?: string | AcceptorCredential) {
    this.source = source;
  }

  /** Creates a client's context for `service`, such as `nfs@files`, with the default ticket cache (`KRB5CCNAME`). */
  static createInitiator(service: string): GssContext {
    return new GssContext(service);
  }

  static createAcceptor(credential: AcceptorCredential): GssContext {
    return new GssContext(credential);
  }

  /** Restores the result of `exportContext`, which may be from another thread. */
  static importContext(exported: Uint8Array): GssContext {
    const context = new GssContext();
    const { functions, minor, input } = context.library;
    const major = functions.gss_import_sec_context(minor, input.setTarget(exported), context.handle);
    input.clearTarget();
    input.scratch.fill(0);
    context.library.checkStatus(major, "import the security context");
    context.isEstablished = true;
    return context;
  }

  /**
   * Processes the peer's token, and returns the token to send, which may be empty. An initiator first passes none,
   * and that call may block on the KDC. Throws a `GssError`.
   */
  processToken(token: Uint8Array = new Uint8Array(0)): Uint8Array {
    const { library, handle, source } = this;
    const { functions, minor, input, output, mechanism } = library;
    // The null handle of a disposed credential would select every key of the keytab.
    if (source === undefined || (typeof source === "object" && source.handle[0] === 0n))
      throw new GssError("cannot process a token: the context is established or disposed", GSS_S_FAILURE, 0);
    let outputToken = token;
    const finishStep = (major: number, action: string): void => {
      outputToken = library.takeOutput();
      this.isEstablished = !isError(major) && (major & GSS_S_CONTINUE_NEEDED) === 0;
      if (this.isEstablished || isError(major)) this.source = undefined;
      library.checkStatus(major, action);
    };
    if (typeof source === "string") {
      library.withServiceName(source, (name) => {
        // biome-ignore format: one line for each of 13 arguments is harder to compare with RFC 2744
        const major = functions.gss_init_sec_context(
          minor, null, handle, name, mechanism.address, GSS_C_MUTUAL_FLAG, 0, null, input.setTarget(token),
          null, output.address, null, null,
        );
        finishStep(major, `create a security context for ${source}`);
      });
    } else {
      // biome-ignore format: as above
      const major = functions.gss_accept_sec_context(
        minor, handle, source.handle[0], input.setTarget(token), null, null, null, output.address, null, null, null,
      );
      finishStep(major, "accept the security context");
    }
    return outputToken;
  }

  /** Returns the checksum (message integrity code) of `message`. */
  getMic(message: Uint8Array): Uint8Array {
    const { functions, minor, input, output } = this.library;
    const major = functions.gss_get_mic(minor, this.handle[0], 0, input.setTarget(message), output.address);
    return this.takeResult(major, "compute a checksum");
  }

  /** Returns true if the peer computed `mic` for `message`. */
  verifyMic(message: Uint8Array, mic: Uint8Array): boolean {
    const { functions, minor, input, secondInput } = this.library;
    const major = functions.gss_verify_mic(
      minor,
      this.handle[0],
      input.setTarget(message),
      secondInput.setTarget(mic),
      null,
    );
    input.clearTarget();
    secondInput.clearTarget();
    return !isError(major);
  }

  /** Encrypts `message`. */
  wrap(message: Uint8Array): Uint8Array {
    const { functions, minor, input, output } = this.library;
    const major = functions.gss_wrap(
      minor,
      this.handle[0],
      1,
      0,
      input.setTarget(message),
      null,
      output.address,
    );
    return this.takeResult(major, "encrypt a message");
  }

  /** Decrypts `token` into new memory. Returns undefined if it is altered, not the peer's, or not encrypted. */
  unwrap(token: Uint8Array): Uint8Array | undefined {
    const { functions, minor, input, output } = this.library;
    const isEncrypted = this.library.flag;
    isEncrypted[0] = 0;
    const major = functions.gss_unwrap(
      minor,
      this.handle[0],
      input.setTarget(token),
      output.address,
      this.library.flagAddress,
      null,
    );
    const message = this.library.takeOutput();
    return isError(major) || isEncrypted[0] === 0 ? undefined : message;
  }

  /** Returns the other side's principal, such as `client@EXAMPLE.TEST`. */
  getPeerName(): string {
    const { functions, minor, output, flag: isInitiator } = this.library;
    const names = [new BigUint64Array(1), new BigUint64Array(1)];
    try {
      this.library.checkStatus(
        functions.gss_inquire_context(
          minor,
          this.handle[0],
          names[0],
          names[1],
          null,
          null,
          null,
          isInitiator,
          null,
        ),
        "read the context's principals",
      );
      const major = functions.gss_display_name(minor, names[isInitiator[0] ? 1 : 0][0], output.address, null);
      return Buffer.from(this.takeResult(major, "format the peer's principal")).toString();
    } finally {
      for (const name of names) functions.gss_release_name(minor, name);
    }
  }

  /**
   * Returns the time until the ticket expires: 0 if it has, or `Infinity`. An acceptor's includes the permitted clock
   * skew. The library does not check expiry in the per-message functions, so its caller must.
   */
  getLifetimeSeconds(): number {
    const { functions, minor } = this.library;
    const lifetime = new Uint32Array(1);
    functions.gss_inquire_context(minor, this.handle[0], null, null, lifetime, null, null, null, null);
    return lifetime[0] === GSS_C_INDEFINITE ? Infinity : lifetime[0];
  }

  /** Serializes an established context, with its keys, and disposes of it. */
  exportContext(): Uint8Array<ArrayBuffer> {
    const { functions, minor, output } = this.library;
    const major = functions.gss_export_sec_context(minor, this.handle, output.address);
    // The keys must not remain in memory that other buffers share, or that later calls reuse.
    const shared = this.takeResult(major, "export the security context");
    const exported = new Uint8Array(shared);
    shared.fill(0);
    output.scratch.fill(0);
    return exported;
  }

  dispose(): void {
    const { functions, minor } = this.library;
    if (this.handle[0] !== 0n) functions.gss_delete_sec_context(minor, this.handle, null);
    this.handle[0] = 0n;
    this.source = undefined;
  }

  private takeResult(major: number, action: string): Uint8Array {
    const result = this.library.takeOutput();
    this.library.checkStatus(major, action);
    return result;
  }
}
