import { once } from "node:events";
import { setImmediate as nextTurn } from "node:timers/promises";
import { expect, onTestFinished, test, vi } from "vitest";
import { createRange, startNode, startPair } from "../testing/nodes.ts";

const PEER = { address: "memory://peer" };

function spyOnOutput(object, method) {
  const spy = vi.spyOn(object, method).mockImplementation(() => {});
  onTestFinished(() => spy.mockRestore());
  return spy;
}

test("events.once resolves with the event, and removes its listener", async () => {
  const { app, address, probe } = await startPair({});
  const [[{ peer }]] = await Promise.all([once(app, "up"), probe.ADD(1, 2)]);
  expect([peer.address, app.listenerCount("up")]).toEqual([address, 0]);
});

test("a listener runs after the code that reported the event has returned", async () => {
  const listener = vi.fn();
  const node = (await startNode()).on("fault", listener);
  node.ics.events.reportFault("test", "first");
  expect(listener).not.toHaveBeenCalled();
  await nextTurn();
  expect(listener.mock.calls).toEqual([[{ subject: "test", error: "first" }]]);
});

test.each([
  ["fault", (events, text) => events.reportFault("test", text)],
  ["lost", (events, text) => events.reportLoss(PEER, 1, text)],
] as const)("a %s event is printed exactly when no listener receives it", async (name, reportEvent) => {
  const consoleError = spyOnOutput(console, "error");
  const listener = vi.fn();
  const node = await startNode();
  reportEvent(node.ics.events, "first");
  node.once(name, listener);
  reportEvent(node.ics.events, "second");
  reportEvent(node.ics.events, "third");
  await nextTurn();
  expect(listener).toHaveBeenCalledOnce();
  expect(consoleError.mock.calls.map(([, text]) => /first|second|third/.exec(text)[0])).toEqual([
    "first",
    "third",
  ]);
});

test("100 listeners of one event cause no warning", async () => {
  const emitWarning = spyOnOutput(process, "emitWarning");
  const node = await startNode();
  for (const _ of createRange(100)) node.on("down", () => {});
  expect(emitWarning).not.toHaveBeenCalled();
});
