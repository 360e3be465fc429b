import { XdrError } from "../../../xdr/index.ts";
import { loadSchema } from "../../index.ts";
import { emitModule } from "../index.ts";

/** Loads the schema of `.x` text `source` and `.svc` text `service`. */
export function loadTestSchema(source: string, service = "") {
  return loadSchema(["a.x", "a.svc"], { read: (path) => (path.endsWith(".x") ? source : service) });
}

/**
 * Generates and imports the JavaScript module for `source`. Its imports resolve to the project's sources or
 * to `externs`.
 */
export async function compileModule(source: string, service = "", externs = {}) {
  const modules = {
    "ics-rpc/xdr": await import("../../../xdr/index.ts"),
    "ics-rpc/stubs": await import("../../../src/ics/stubs.ts"),
    ...externs,
  };
  Object.assign(globalThis, { modulesUnderTest: modules });
  const toDataUrl = (code: string) => `data:text/javascript;base64,${Buffer.from(code).toString("base64")}`;
  const resolveSpecifier = (specifier: string) => {
    const names = Object.keys(modules[specifier]).join(", ");
    return toDataUrl(`export const { ${names} } = modulesUnderTest[${JSON.stringify(specifier)}];`);
  };
  return import(
    toDataUrl(emitModule(loadTestSchema(source, service), { language: "js", resolve: resolveSpecifier }))
  );
}

export const fromHex = (text: string) => new Uint8Array(Buffer.from(text.replaceAll(" ", ""), "hex"));

export const toHex = (data: Uint8Array) =>
  Buffer.from(data)
    .toString("hex")
    .replace(/.{8}(?!$)/g, "$& ");

/** Returns the `XdrError` that `action` throws. */
export function catchXdrError(action: () => unknown): XdrError {
  try {
    action();
  } catch (error) {
    if (error instanceof XdrError) return error;
    throw error;
  }
  throw new Error("expected action to throw an XdrError");
}
