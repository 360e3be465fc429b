import { expect, test } from "vitest";
import { CallOrderBuffer, type CallOrderLimits } from "./call-order.ts";
import type { RecordedCall } from "./recorded-call.ts";

function createBuffer(limits?: CallOrderLimits) {
  const xids: number[] = [];
  const buffer = new CallOrderBuffer(({ xid }) => xids.push(xid), limits);
  const addCall = (xid: number) => buffer.add({ xid, args: new Uint8Array(4) } as RecordedCall);
  return { xids, buffer, addCall };
}

test("calls are emitted once, in the order in which they were added", () => {
  const { xids, buffer, addCall } = createBuffer();
  const entries = [0, 1, 2, 3].map(addCall);
  buffer.complete(entries[1]);
  expect(xids).toEqual([]);
  buffer.complete(entries[0]);
  expect(xids).toEqual([0, 1]);
  buffer.flush();
  buffer.complete(entries[2]);
  expect(xids).toEqual([0, 1, 2, 3]);
});

test.each([
  { maxCallCount: 2, maxBytes: 100 },
  { maxCallCount: 100, maxBytes: 8 },
])("beyond %o, later calls overtake an incomplete call", (limits) => {
  const { xids, buffer, addCall } = createBuffer(limits);
  addCall(0);
  buffer.complete(addCall(1));
  expect(xids).toEqual([]);
  buffer.complete(addCall(2));
  expect(xids).toEqual([1, 2]);
  buffer.flush();
  expect(xids).toEqual([1, 2, 0]);
});
