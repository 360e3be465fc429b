/** Formats one UTF-16 code unit as a `\uXXXX` escape, which is valid in both JSON and JavaScript. */
export function escapeCodeUnit(codeUnit: string): string {
  return `\\u${codeUnit.charCodeAt(0).toString(16).padStart(4, "0")}`;
}
