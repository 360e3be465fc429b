import { setImmediate as nextTurn } from "node:timers/promises";
import { expect, test } from "vitest";
import { type Interceptor, XdrError } from "../../index.ts";
import { expectRpcError, startPair } from "../../testing/nodes.ts";

test("interceptors of one type run on both sides, outermost first, and may change arguments and results", async () => {
  const trace: string[] = [];
  const createScalingInterceptor =
    (factor: number): Interceptor =>
    async (call, next) => {
      trace.push(`${call.side} ${call.procedure}(${call.args})`);
      return ((await next(call.args.map((n) => (n as number) * factor))) as number) + 1;
    };
  const options = { interceptors: [createScalingInterceptor(2), createScalingInterceptor(5)] };
  const { probe } = await startPair({}, options, options);
  expect(await probe.ADD(1, 2)).toBe(304);
  expect(trace).toEqual(["client ADD(1,2)", "client ADD(2,4)", "server ADD(10,20)", "server ADD(20,40)"]);
});

test("a server interceptor may reject a call, and a client interceptor preserves call options", async () => {
  const checkAuth: Interceptor = ({ context }, next) =>
    context?.auth?.uid === 7 ? next() : context?.refuseAuth();
  const { probe } = await startPair(
    {},
    { interceptors: [checkAuth] },
    { interceptors: [(_call, next) => next()] },
  );
  expect(await expectRpcError(probe.ADD(1, 2))).toMatchObject({ code: "AUTH_ERROR", mayHaveRun: false });
  expect(await probe.ADD.send(1, 2, { auth: { uid: 7 } }).wait()).toBe(3);
});

test("send throws for an argument that cannot be encoded, as it does without interceptors", async () => {
  const { probe } = await startPair(
    {},
    {},
    { interceptors: [(_call, next) => nextTurn().then(() => next())] },
  );
  expect(() => probe.ADD.send(1.5, 2)).toThrow(XdrError);
  expect(() => probe.ADD.send(1, 2, { priority: 9 })).toThrow(RangeError);
});

test("a server's interceptor sees the error of a result that cannot be encoded", async () => {
  const errors: unknown[] = [];
  const recordError: Interceptor = (_call, next) =>
    next().catch((error) => {
      errors.push(error);
      throw error;
    });
  const { server, probe } = await startPair(
    { WORK: () => 1.5, READ: async () => 1.5 },
    { interceptors: [recordError] },
  );
  server.on("fault", () => {});
  for (const call of [probe.WORK, probe.READ])
    expect((await expectRpcError(call(0))).code).toBe("SYSTEM_ERR");
  expect(errors).toEqual([expect.any(XdrError), expect.any(XdrError)]);
});

test("an interceptor may change its copy of the arguments or the result in place", async () => {
  const incrementBytes: Interceptor = async ({ args }, next) => {
    (args[0] as Uint8Array)[0]++;
    const result = (await next()) as Uint8Array;
    result[1]++;
    return result;
  };
  const { probe } = await startPair(
    {},
    { interceptors: [incrementBytes] },
    { interceptors: [incrementBytes] },
  );
  const argument = new Uint8Array(2);
  expect([await probe.ECHO(argument), argument]).toEqual([Uint8Array.of(2, 2), new Uint8Array(2)]);
});
