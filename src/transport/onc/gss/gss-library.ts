/** The binding to MIT Kerberos's GSS-API library (RFC 2744), and the only user of `node:ffi`. Both load on first use. */
import { escapeControlCharacters, getErrorMessage } from "../../../util/text.ts";

const LIBRARY_NAME = "libgssapi_krb5.so.2";
const KERBEROS_5_OID = "2a864886f712010202";
const HOST_BASED_NAME_OID = "2a864886f71201020104";
export const GSS_S_FAILURE = 13 << 16;
export const [GSS_C_GSS_CODE, GSS_C_MECH_CODE] = [1, 2];

/** Up to this size, a copy through memory with a known address costs less than a new pointer or `ArrayBuffer`. */
const SCRATCH_BYTES = 2048;

const [PTR, U32] = ["pointer", "uint32"] as const;

/** Every GSS-API function returns the major status, and takes a pointer to the minor status first. */
function declareFunction<const Types extends readonly (typeof PTR | typeof U32)[]>(...types: Types) {
  return { arguments: [PTR, ...types], return: U32 } as const;
}

function declareFunctions() {
  return {
    gss_accept_sec_context: declareFunction(PTR, PTR, PTR, PTR, PTR, PTR, PTR, PTR, PTR, PTR),
    gss_acquire_cred: declareFunction(PTR, U32, PTR, U32, PTR, PTR, PTR),
    gss_delete_sec_context: declareFunction(PTR, PTR),
    gss_display_name: declareFunction(PTR, PTR, PTR),
    gss_display_status: declareFunction(U32, U32, PTR, PTR, PTR),
    gss_export_sec_context: declareFunction(PTR, PTR),
    gss_get_mic: declareFunction(PTR, U32, PTR, PTR),
    gss_import_name: declareFunction(PTR, PTR, PTR),
    gss_import_sec_context: declareFunction(PTR, PTR),
    gss_init_sec_context: declareFunction(PTR, PTR, PTR, PTR, U32, U32, PTR, PTR, PTR, PTR, PTR, PTR),
    gss_inquire_context: declareFunction(PTR, PTR, PTR, PTR, PTR, PTR, PTR, PTR),
    gss_release_buffer: declareFunction(PTR),
    gss_release_cred: declareFunction(PTR),
    gss_release_name: declareFunction(PTR),
    gss_unwrap: declareFunction(PTR, PTR, PTR, PTR, PTR),
    gss_verify_mic: declareFunction(PTR, PTR, PTR, PTR),
    gss_wrap: declareFunction(PTR, U32, U32, PTR, PTR, PTR),
    memcpy: { arguments: [PTR, PTR, "uint64"], return: "void" } as const,
  };
}

type Ffi = typeof import("node:ffi");

/** A failed GSS-API call. The message ends with the library's text. */
export class GssError extends Error {
  override readonly name = "GssError";
  readonly major: number;
  readonly minor: number;

  constructor(message: string, major: number, minor: number) {
    super(message);
    this.major = major;
    this.minor = minor;
  }
}

/** A `gss_buffer_desc`, `gss_OID_desc` or `gss_OID_set_desc`: a length and a pointer. */
class Descriptor {
  readonly fields = new BigUint64Array(2);
  readonly address: bigint;
  readonly scratch = new Uint8Array(SCRATCH_BYTES);
  readonly scratchAddress: bigint;
  private readonly words = new Uint32Array(this.fields.buffer);
  /** Keeps the memory that `fields` points to reachable. */
  private target: Uint8Array | undefined;
  private readonly ffi: Ffi;

  constructor(ffi: Ffi) {
    this.ffi = ffi;
    this.address = ffi.getRawPointer(this.fields);
    this.scratchAddress = ffi.getRawPointer(this.scratch);
  }

  get length(): number {
    return this.words[0];
  }

  /** Points this descriptor at `target` or at a copy of it, and returns its own address. */
  setTarget(target: Uint8Array, length = target.length): bigint {
    this.words[0] = length;
    if (target.length <= SCRATCH_BYTES) {
      this.scratch.set(target);
      this.fields[1] = this.scratchAddress;
    } else {
      this.target = target;
      this.fields[1] = this.ffi.getRawPointer(this.target);
    }
    return this.address;
  }

  clearTarget(): void {
    this.target = undefined;
  }
}

function openLibrary() {
  const ffi = process.getBuiltinModule("node:ffi") as Ffi | undefined;
  if (!ffi) {
    throw new Error(
      `RPCSEC_GSS needs the module node:ffi, which this Node.js ${process.versions.node} lacks: install the latest Node.js 26 from nodejs.org, and do not pass --no-experimental-ffi`,
    );
  }
  // `Descriptor` has the layout of these architectures.
  if (!["x64", "arm64", "ppc64", "riscv64", "loong64"].includes(process.arch))
    throw new Error(`RPCSEC_GSS needs a 64-bit little-endian architecture, not ${process.arch}`);
  try {
    return { ffi, ...ffi.dlopen(LIBRARY_NAME, declareFunctions()) };
  } catch (cause) {
    const remedy =
      (cause as NodeJS.ErrnoException).code === "ERR_ACCESS_DENIED"
        ? "pass --allow-ffi with --permission"
        : "install libgssapi-krb5-2 (Debian, Ubuntu) or krb5-libs (Fedora, RHEL, Alpine)";
    throw new Error(`RPCSEC_GSS cannot load ${LIBRARY_NAME}: ${remedy}: ${getErrorMessage(cause)}`, {
      cause,
    });
  }
}

/** The library's functions, and the parameter memory that all calls of one thread reuse. */
class Library {
  private readonly handle = openLibrary();
  readonly functions = this.handle.functions;
  readonly minorStatus = new Uint32Array(1);
  readonly minor = this.handle.ffi.getRawPointer(this.minorStatus);
  /** An `int` output parameter. */
  readonly flag = new Int32Array(1);
  readonly flagAddress = this.handle.ffi.getRawPointer(this.flag);
  readonly input = new Descriptor(this.handle.ffi);
  readonly secondInput = new Descriptor(this.handle.ffi);
  readonly output = new Descriptor(this.handle.ffi);
  readonly mechanism = this.createOid(KERBEROS_5_OID);
  readonly mechanismSet = new Descriptor(this.handle.ffi);
  private readonly nameType = this.createOid(HOST_BASED_NAME_OID);

  constructor() {
    this.mechanismSet.setTarget(new Uint8Array(this.mechanism.fields.buffer), 1);
  }

  /** Copies and frees the output buffer, and releases the inputs. A small result shares its `ArrayBuffer`. */
  takeOutput(): Uint8Array {
    const { fields, address, length, scratch, scratchAddress } = this.output;
    try {
      if (length > SCRATCH_BYTES) return new Uint8Array(this.handle.ffi.toArrayBuffer(fields[1], length));
      if (length > 0) this.functions.memcpy(scratchAddress, fields[1], fields[0]);
      const bytes = Buffer.allocUnsafe(length);
      bytes.set(scratch.subarray(0, length));
      return bytes;
    } finally {
      // gss_release_buffer sets the minor status.
      const minor = this.minorStatus[0];
      this.functions.gss_release_buffer(this.minor, address);
      this.minorStatus[0] = minor;
      fields[0] = fields[1] = 0n;
      this.input.clearTarget();
    }
  }

  /** Throws a `GssError` if `major` is an error. `action` completes "cannot ...". */
  checkStatus(major: number, action: string): void {
    if (!isError(major)) return;
    const [minor] = this.minorStatus;
    const texts = minor === 0 ? [] : [this.formatStatus(minor, GSS_C_MECH_CODE)];
    // The text of GSS_S_FAILURE only refers to the minor status.
    if (minor === 0 || major !== GSS_S_FAILURE) texts.unshift(this.formatStatus(major, GSS_C_GSS_CODE));
    throw new GssError(escapeControlCharacters(`cannot ${action}: ${texts.join(": ")}`), major, minor);
  }

  formatStatus(status: number, statusType: number): string {
    const { functions, minor, output } = this;
    functions.gss_display_status(minor, status, statusType, null, new Uint32Array(1), output.address);
    return decodeText(this.takeOutput()) || `status ${status}`;
  }

  /** Calls `useName` with the `gss_name_t` of `service`, which is freed afterwards. */
  withServiceName(service: string, useName: (name: bigint) => void): void {
    const { functions, minor, input, nameType } = this;
    const name = new BigUint64Array(1);
    const major = functions.gss_import_name(
      minor,
      input.setTarget(Buffer.from(service)),
      nameType.address,
      name,
    );
    this.checkStatus(major, `parse the service name ${service}`);
    try {
      useName(name[0]);
    } finally {
      functions.gss_release_name(minor, name);
    }
  }

  private createOid(hex: string): Descriptor {
    const oid = new Descriptor(this.handle.ffi);
    oid.setTarget(Uint8Array.fromHex(hex));
    return oid;
  }
}

let cachedLibrary: Library | undefined;

export function getLibrary(): Library {
  cachedLibrary ??= new Library();
  return cachedLibrary;
}

export function isError(major: number): boolean {
  return major >>> 16 !== 0;
}

function decodeText(bytes: Uint8Array): string {
  return Buffer.from(bytes).toString().replace(/\0$/, "");
}
