import { expect, test } from "vitest";
import { ReceiveWindow, SendWindow } from "./window.ts";

test.for([
  ["calls", [1, 1]],
  ["bytes, which one call may exceed", [5000]],
] as const)("a window closes when it has no credit for %s, and reopens after a flow report", ([, sizes]) => {
  const [send, receive] = [new SendWindow(2, 100), new ReceiveWindow(2, 100)];
  for (const bytes of sizes) {
    expect(send.isOpen).toBe(true);
    send.consumeCredit(bytes, false);
    receive.countDequeuedCall(bytes, false);
  }
  expect([send.isOpen, receive.isReportUrgent]).toEqual([false, true]);
  send.addCredit(receive.takeReport());
  expect([send.isOpen, receive.isReportUrgent]).toEqual([true, false]);
});

test("a throttled window is closed, regardless of its credit", () => {
  const [send, receive] = [new SendWindow(2, 100), new ReceiveWindow(2, 100)];
  for (const throttled of [true, false]) {
    receive.isThrottled = throttled;
    send.addCredit(receive.takeReport());
    expect(send.isOpen).toBe(!throttled);
  }
});

test("a flow report updates the sender's counts of received and started messages", () => {
  const [send, receive] = [new SendWindow(100, 100), new ReceiveWindow(100, 100)];
  for (const oneway of [true, true, true, false]) send.consumeCredit(1, oneway);
  receive.countReceivedMessage();
  receive.countReceivedMessage();
  receive.countDequeuedCall(1, true);
  expect(receive.hasUnreportedMessages).toBe(true);
  send.addCredit(receive.takeReport());
  expect([send.unreceivedCount, send.unstartedCount, receive.hasUnreportedMessages]).toEqual([1, 2, false]);
});
