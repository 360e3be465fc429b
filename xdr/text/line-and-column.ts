/** Returns the 1-based line and column of `offset` in `text`. A line ends with LF, CRLF or CR. */
export function getLineAndColumn(text: string, offset: number): { line: number; column: number } {
  const lines = text.slice(0, offset).split(/\r\n?|\n/);
  return { line: lines.length, column: lines[lines.length - 1].length + 1 };
}
