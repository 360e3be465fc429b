import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { createProgress } from "./progress.ts";

beforeEach(() => void vi.useFakeTimers({ toFake: ["performance"] }));
afterEach(() => void vi.useRealTimers());

function runProgress(isTTY: boolean, total: number | undefined, columns = 80): string[] {
  const writes: string[] = [];
  {
    using progress = createProgress("reading", total, { isTTY, columns, write: (text) => writes.push(text) });
    progress.update(1);
    vi.advanceTimersByTime(1000);
    progress.update(1500);
    progress.update(1501);
    vi.advanceTimersByTime(100);
    progress.update(3000, "7 calls");
  }
  return writes.map((text) => text.replace("\r\x1b[K", ""));
}

test("progress is drawn after the first second, at a bounded rate, and erased at the end", () => {
  expect(runProgress(true, 6000)).toEqual(["reading: 25%", "reading: 50%, 7 calls", ""]);
  expect(runProgress(true, undefined)).toEqual(["reading: 1,500", "reading: 7 calls", ""]);
});

test("a progress line does not wrap", () => {
  expect(runProgress(true, 6000, 8)).toEqual(["reading", "reading", ""]);
});

test("progress is not written to a pipe", () => {
  expect(runProgress(false, 6000)).toEqual([]);
});
