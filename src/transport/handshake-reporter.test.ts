import { expect, test, vi } from "vitest";
import { createRange } from "../testing/nodes.ts";
import { getMonotonicMs } from "../util/clock.ts";
import { reportRejectedHandshake } from "./handshake-reporter.ts";

vi.mock("../util/clock.ts");

test("each interval reports a peer and cause once, and ten per direction; the next report counts the rest", () => {
  const reports: string[] = [];
  const context = { events: { reportFault: (subject, error) => reports.push(`${subject}: ${error}`) } };
  vi.mocked(getMonotonicMs).mockReturnValue(0);
  for (const port of createRange(100)) reportRejectedHandshake(context, "from", `ics://a:${port}`, "bad\x1b");
  expect(reports).toEqual(["handshake from ics://a:0: bad\\u001b"]);
  for (const index of createRange(100)) reportRejectedHandshake(context, "from", `ics://h${index}:1`, "bad");
  expect(reports).toHaveLength(10);
  reportRejectedHandshake(context, "to", "ics://a:1", "bad");
  vi.mocked(getMonotonicMs).mockReturnValue(10_000);
  reportRejectedHandshake(context, "from", "ics://a:1", "bad");
  expect(reports.slice(10)).toEqual([
    "handshake to ics://a:1: bad",
    "handshake from ics://a:1: bad (91 earlier failure(s) not reported)",
  ]);
});
