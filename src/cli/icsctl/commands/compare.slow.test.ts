import { once } from "node:events";
import { expect, test } from "vitest";
import { parseSchema } from "../../../../idl/index.ts";
import { startNode } from "../../../testing/nodes.ts";
import { createTempFile, runIcsctl } from "../../testing/icsctl.ts";
import { loadServices } from "../schema/load-module.ts";

const SOURCE = `
struct item { string name<>; hyper size; item *next; };
struct query { item *items; int limit; opaque padding<100000>; };
program P { version V { int FIND(query, bool) = 1; int ERASE(void) = 2; } = 1; } = 0x20001402;`;

async function runCompare(handlerSets, options = [], schemes = ["tcp", "ics"], serverSource = SOURCE) {
  const [service] = await loadServices(parseSchema(serverSource));
  const addresses = [];
  for (const [index, handlers] of handlerSets.entries()) {
    const node = await startNode({ listen: [`${schemes[index]}://127.0.0.1:0`] });
    node.serve(service, handlers);
    addresses.push(node.addresses[0]);
  }
  return runIcsctl([
    "compare",
    ...addresses,
    "--idl",
    createTempFile("p.x", SOURCE),
    "--procedure",
    "FIND",
    ...options,
  ]);
}

test("a difference that only random values find is shrunk to its smallest case", async () => {
  const hasBug = ({ items, limit }) =>
    limit > 1234 && items.length > 1 && items.some(({ size }) => size < -77n);
  const { status, stdout } = await runCompare([
    { FIND: () => 0 },
    { FIND: (query) => Number(hasBug(query)) },
  ]);
  const query = JSON.parse(/^V.FIND\((.*), false\): result: expected 0, actual 1\n$/.exec(stdout)[1]);
  query.items.sort((a, b) => a.size - b.size);
  expect(query).toEqual({
    items: [
      { name: "", size: "-78" },
      { name: "", size: "0" },
    ],
    limit: 1235,
    padding: "",
  });
  expect(status).toBe(1);
});

test("both servers get the same calls, of only the named procedure, and the seed selects them", async () => {
  async function listCalls(seed) {
    const logs = [[], []];
    const handlerSets = logs.map((log) => ({
      FIND: ({ limit }) => log.push(limit),
      ERASE: () => log.push("erase"),
    }));
    // The boundary values include arguments that exceed a datagram.
    const outcome = await runCompare(handlerSets, ["--seed", seed, "--values", "20"], ["udp", "udp"]);
    expect(outcome).toMatchObject({ status: 0, stdout: "" });
    expect(logs[0]).toEqual(logs[1]);
    expect(logs[0]).not.toContain("erase");
    return logs[0];
  }
  const calls = await listCalls("5");
  expect(await listCalls("5")).toEqual(calls);
  expect(await listCalls("6")).not.toEqual(calls);
});

test("a call that fits only one server's transport is sent to neither", async () => {
  const handlerSets = [0, 0].map((count) => ({ FIND: () => count++ }));
  expect(await runCompare(handlerSets, ["--values", "0"], ["tcp", "udp"])).toMatchObject({
    status: 0,
    stdout: "",
  });
});

test("a procedure that neither server runs is a failure, not a pass", async () => {
  expect(await runCompare([{}, {}], ["--values", "0"])).toMatchObject({
    status: 2,
    stderr: expect.stringContaining("V.FIND: neither server ran any call (PROC_UNAVAIL)"),
  });
});

test("an unknown procedure is a usage error", async () => {
  expect(await runCompare([{}, {}], ["--procedure", "ERAZE"])).toMatchObject({
    status: 2,
    stderr: expect.stringContaining("did you mean 'ERASE'?"),
  });
});

test("a procedure to which neither server replies is a failure after 5 calls", async () => {
  const callCounts = [0, 0];
  const handlerSets = callCounts.map((_, index) => ({
    FIND(_query, _flag, { signal }) {
      callCounts[index]++;
      return once(signal, "abort").then(() => 0);
    },
  }));
  expect(await runCompare(handlerSets, ["--timeout", "300"], ["tcp", "tcp"])).toMatchObject({
    status: 2,
    stderr: expect.stringContaining("neither server ran any call (NO_REPLY): raise --timeout"),
  });
  expect(Math.max(...callCounts)).toBeLessThanOrEqual(5);
});

test("a procedure whose arguments both servers always reject is a failure", async () => {
  const handlers = { FIND: () => 0 };
  const serverSource = SOURCE.replace("query, bool", "query, bool, int");
  expect(await runCompare([handlers, handlers], ["--values", "0"], undefined, serverSource)).toMatchObject({
    status: 2,
    stderr: expect.stringContaining("(GARBAGE_ARGS): check that --idl"),
  });
});
