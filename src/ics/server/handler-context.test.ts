import { expect, test, vi } from "vitest";
import type { Context, Handlers } from "../../index.ts";
import { expectRpcError, startPair } from "../../testing/nodes.ts";
import type { PROBE_V1 } from "../../testing/probe.gen.ts";

const handlers = {
  WORK(n, context) {
    if (context.auth?.uid !== 1000) context.refuseAuth();
    return n + context.priority;
  },
} satisfies Handlers<typeof PROBE_V1>;

function createContext(uid: number): Context {
  return {
    signal: new AbortController().signal,
    peer: { address: "tcp://127.0.0.1:801" },
    auth: { stamp: 0, machinename: "client", uid, gid: 100, gids: [] },
    priority: 2,
    deadline: undefined,
    onSignal: vi.fn(),
    principal: undefined,
    metadata: undefined,
    connection: undefined,
    refuseAuth: vi.fn(),
    refuseArguments: vi.fn(),
  };
}

test("a handler behaves the same with a plain object as its context and on a node", async () => {
  const [allowed, denied] = [createContext(1000), createContext(1001)];
  expect(handlers.WORK(5, allowed)).toBe(7);
  expect(allowed.refuseAuth).not.toHaveBeenCalled();
  handlers.WORK(5, denied);
  expect(denied.refuseAuth).toHaveBeenCalledOnce();

  const { probe } = await startPair(handlers);
  expect(await probe.WORK(5, { auth: { uid: 1000 }, priority: 2 })).toBe(7);
  expect(await expectRpcError(probe.WORK(5, { auth: { uid: 1001 } }))).toMatchObject({ code: "AUTH_ERROR" });
});

test("a node's context exposes only the members of the Context interface", async () => {
  const memberNames = Promise.withResolvers<string[]>();
  const { probe } = await startPair({
    TOUCH: (context) => memberNames.resolve(Object.getOwnPropertyNames(Object.getPrototypeOf(context))),
  });
  await probe.TOUCH();
  expect((await memberNames.promise).toSorted()).toEqual(
    ["constructor", ...Object.keys(createContext(0))].toSorted(),
  );
});

test.each(["ics", "tcp", "udp"])("refuseArguments() replies with GARBAGE_ARGS over %s", async (scheme) => {
  const handlers = { WORK: (n, context) => (n < 0 ? context.refuseArguments() : n) };
  const { probe } = await startPair(handlers, { listen: [`${scheme}://127.0.0.1:0`] });
  await expect(probe.WORK(-1)).rejects.toMatchObject({ code: "GARBAGE_ARGS", mayHaveRun: false });
  expect(await probe.WORK(1)).toBe(1);
});
