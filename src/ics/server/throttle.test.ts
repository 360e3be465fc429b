import { expect, test } from "vitest";
import { resolveLimits } from "../common/limits.ts";
import { isLoadAtCapacity } from "../common/usage.ts";
import { type SenderState, shouldThrottle } from "./throttle.ts";

const limits = resolveLimits({ maxQueuedCalls: 10, maxQueuedBytes: 100, maxHandles: 20, maxHeldBytes: 200 });
const IDLE = {
  priority: 0,
  queued: { callCount: 0, bytes: 0 },
  queuedMessageCount: 0,
  hasAcceptedOverLimit: false,
  activeCallCount: 0,
  isCongested: false,
  isThrottled: false,
};

function isThrottled(sender: Partial<SenderState>, isAtCapacity = false) {
  return shouldThrottle({ ...IDLE, ...sender }, isAtCapacity, limits);
}

test("a sender is throttled at maxQueuedCalls or maxQueuedBytes, and resumed below half of both", () => {
  const createChecker = (wasThrottled: boolean) => (callCount: number) => [
    isThrottled({ isThrottled: wasThrottled, queued: { callCount, bytes: 0 } }),
    isThrottled({ isThrottled: wasThrottled, queued: { callCount: 1, bytes: 10 * callCount } }),
  ];
  expect([9, 10].flatMap(createChecker(false))).toEqual([false, false, true, true]);
  expect([4, 5].flatMap(createChecker(true))).toEqual([false, false, true, true]);
});

test("a node at capacity throttles only the senders with active calls", () => {
  expect([isThrottled({ activeCallCount: 1 }, true), isThrottled({ activeCallCount: 0 }, true)]).toEqual([
    true,
    false,
  ]);
});

test("a priority channel is throttled only for one-way messages or a congested sender", () => {
  const sender = { priority: 1, activeCallCount: 10, queued: { callCount: 10, bytes: 0 } };
  expect(isThrottled(sender, true)).toBe(false);
  expect(isThrottled({ ...sender, queuedMessageCount: 1 }, true)).toBe(true);
  expect(isThrottled({ ...sender, hasAcceptedOverLimit: true }, true)).toBe(true);
  expect(isThrottled({ ...sender, isCongested: true })).toBe(true);
});

test("priorities above 0 allow the same maxHandles and twice maxHeldBytes", () => {
  const checkCapacity = (callCount: number, bytes: number) =>
    [0, 1].map((priority) => isLoadAtCapacity({ callCount, bytes }, priority, limits));
  expect(
    [checkCapacity(19, 199), checkCapacity(20, 0), checkCapacity(1, 200), checkCapacity(1, 400)].map(String),
  ).toEqual(["false,false", "true,true", "true,false", "true,true"]);
});
