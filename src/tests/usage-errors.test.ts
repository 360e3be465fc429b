import { expect, test } from "vitest";
import { connectSync, createNode, discover, listPrograms } from "../index.ts";
import { createMemoryAddress, startNode, startPair, waitForEvent } from "../testing/nodes.ts";
import { PROBE_PROG, PROBE_V1 } from "../testing/probe.gen.ts";

const LOOPBACK = { addresses: ["127.0.0.1"], rpcbindPort: 1 };

test.each([
  [{ port: 1 }, "unknown option 'port': the options are id, listen,"],
  ["ics://127.0.0.1:0", "expected an object of options, got a string"],
  [{ listen: "ics://127.0.0.1:0" }, "'listen' must be an array, not a string"],
  [{ interceptors: () => {} }, "'interceptors' must be an array, not a function"],
  [{ limits: { drainMs: "5" } }, /limits.drainMs must be an integer .* not a string/],
  [{ etcd: { endpoints: ["127.0.0.1:1"], name: "a" } }, "unknown etcd option 'name'"],
])("createNode(%o) names the invalid option", async (options, message) => {
  await expect(createNode(options as never)).rejects.toThrow(message);
});

test.each([
  [{ timeout: 10 }, "unknown call option 'timeout': the call options are timeoutMs, signal, priority, auth"],
  [{ timeoutMs: "500" }, "timeoutMs must be a non-negative number, not a string"],
  [{ auth: { user: 1000 } }, "unknown auth field 'user'"],
  [new AbortController().signal, "pass the signal as { signal }"],
])(
  "a call with the options %o is rejected, whether or not its client has defaults",
  async (options, message) => {
    const { app, address, probe } = await startPair({});
    for (const client of [probe, app.client(PROBE_V1, address, { priority: 1 })]) {
      await expect(client.ADD(1, 2, options as never)).rejects.toThrow(message);
    }
  },
);

test("every function that takes options rejects a misspelt one", async () => {
  const node = await startNode();
  const options = { timeout: 10 } as never;
  expect(() => node.client(PROBE_V1, createMemoryAddress(), options)).toThrow("'timeout'");
  expect(() => connectSync(PROBE_V1, createMemoryAddress(), options)).toThrow(
    "'timeout': the options are timeoutMs",
  );
  await expect(discover(PROBE_V1, { ...LOOPBACK, timeout: 10 } as never)).rejects.toThrow("'timeout'");
  await expect(listPrograms("127.0.0.1:1", options)).rejects.toThrow("'timeout'");
});

test("a handler may pass its context as the options of a call", async () => {
  const { probe } = await startPair({ WORK: (n, context): Promise<number> => probe.ADD(n, 1, context) });
  expect(await probe.WORK(1)).toBe(2);
});

test("a program number is rejected where a service is expected", async () => {
  const node = await startNode();
  const [program, address] = [PROBE_PROG as never, createMemoryAddress()];
  const message = `expected a version from a generated module, such as CALC_V1, got ${PROBE_PROG}`;
  expect(() => node.serve(program, {})).toThrow(message);
  expect(() => node.client(program, address)).toThrow(message);
  expect(() => node.broadcast(program)).toThrow(message);
  expect(() => node.forward(program, address)).toThrow(message);
  expect(() => connectSync(program, address)).toThrow(message);
  await expect(node.register(program)).rejects.toThrow(message);
  await expect(discover(program, LOOPBACK)).rejects.toThrow(message);
});

test("errors name an argument that is missing, swapped or not an array", async () => {
  const node = await startNode();
  expect(() => node.serve(PROBE_V1, undefined as never)).toThrow("the handlers of PROBE_V1, got undefined");
  expect(() => node.client(createMemoryAddress() as never, PROBE_V1 as never)).toThrow(
    "CALC_V1, got a string",
  );
  expect(() => node.broadcast(PROBE_V1, createMemoryAddress() as never)).toThrow(
    "'targets' must be an array",
  );
});

test("a handler may start closing its own node, and its reply is still sent", async () => {
  const { server, probe } = await startPair({ TOUCH: (): void => void server.close() });
  const faults: unknown[] = [];
  server.on("fault", (fault) => faults.push(fault));
  await probe.TOUCH();
  await server.close();
  expect(faults).toEqual([]);
});

test.each([
  ["an object", { ADDD: () => 0 }],
  [
    "a class",
    new (class {
      ADDD() {}
    })(),
  ],
])("a misspelt handler in %s is rejected, with the procedure that it resembles", async (_, handlers) => {
  const node = await startNode();
  expect(() => node.serve(PROBE_V1, handlers)).toThrow(
    "PROBE_V1 has no procedure 'ADDD': did you mean 'ADD'?",
  );
  node.serve(PROBE_V1, { ADD: () => 0, ADDD: () => 0, formatRow: () => 0 });
});

test.each([-1, 1.5, 2 ** 32, "5"])("refuseAuth(%j) throws a RangeError in the handler", async (status) => {
  const { server, probe } = await startPair({ WORK: (_n, context) => context.refuseAuth(status) });
  const fault = waitForEvent(server, "fault");
  await expect(probe.WORK(0)).rejects.toThrow("SYSTEM_ERR");
  expect((await fault).error).toBeInstanceOf(RangeError);
});
