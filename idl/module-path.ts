import { dirname, isAbsolute, join, relative, sep } from "node:path";

/** Whether an import specifier names a file, and not a package. */
export function isModulePath(specifier: string): boolean {
  return /^\.\.?\//.test(specifier) || isAbsolute(specifier);
}

/** Converts `specifier` from relative to `file` to relative to the working directory. */
export function resolveSpecifier(file: string, specifier: string): string {
  return isModulePath(specifier) && !isAbsolute(specifier)
    ? normalizeSpecifier(join(dirname(file), specifier))
    : specifier;
}

/** Converts `specifier` from relative to the working directory to relative to `file`. */
export function toRelativeSpecifier(file: string, specifier: string): string {
  return isModulePath(specifier) ? normalizeSpecifier(relative(dirname(file), specifier)) : specifier;
}

function normalizeSpecifier(path: string): string {
  const slashed = path.replaceAll(sep, "/");
  return isModulePath(slashed) ? slashed : `./${slashed}`;
}
