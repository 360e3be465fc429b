import { escapeControlCharacters } from "../../../util/text.ts";

type Cell = string | number;

/**
 * Aligns `rows` under `header`, right-aligning numbers. Cells are escaped, since their text may come from a
 * peer.
 */
export function formatTable(header: readonly string[], rows: readonly (readonly Cell[])[]): string {
  const lines = [header, ...rows].map((row) => row.map((cell) => escapeControlCharacters(String(cell))));
  const widths = header.map((_, column) =>
    lines.reduce((maxWidth, line) => Math.max(maxWidth, line[column].length), 0),
  );
  const padCell = (text: string, column: number): string =>
    typeof rows[0]?.[column] === "number" ? text.padStart(widths[column]) : text.padEnd(widths[column]);
  return lines.map((line) => line.map(padCell).join("  ").trimEnd()).join("\n");
}
