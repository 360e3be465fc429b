const FIRST_DRAW_DELAY_MS = 1000;
const DRAW_INTERVAL_MS = 100;
const CLEAR_LINE = "\r\x1b[K";

export interface Progress extends Disposable {
  /** Reports `count` units as done. `detail` is printed after the percentage, or in place of `count` if there is no total. */
  update(count: number, detail?: string): void;
  /** Erases the line, so that other output can be printed. A later `update` draws it again. */
  clear(): void;
}

type Terminal = Pick<NodeJS.WriteStream, "isTTY" | "columns"> & { write(text: string): unknown };

/** A progress line, drawn only on a terminal, and only after the first second. Disposing of it erases the line. */
export function createProgress(label: string, total?: number, output: Terminal = process.stderr): Progress {
  let nextDrawTime = performance.now() + FIRST_DRAW_DELAY_MS;
  let isDrawn = false;

  function update(count: number, detail?: string): void {
    if (!output.isTTY || performance.now() < nextDrawTime) return;
    nextDrawTime = performance.now() + DRAW_INTERVAL_MS;
    const percentage = total ? `${Math.min(100, Math.floor((100 * count) / total))}%` : undefined;
    const fields = [percentage, detail ?? (total ? undefined : count.toLocaleString("en-US"))];
    const line = `${label}: ${fields.filter((field) => field !== undefined).join(", ")}`;
    // A carriage return cannot erase a line that has wrapped. A terminal of unknown size has 0 columns.
    output.write(CLEAR_LINE + line.slice(0, (output.columns || 80) - 1));
    isDrawn = true;
  }

  function clear(): void {
    if (isDrawn) output.write(CLEAR_LINE);
    isDrawn = false;
  }

  return { update, clear, [Symbol.dispose]: clear };
}
