import { mkdtempDisposableSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, test } from "vitest";
import { createRange, startPair, waitUntil } from "../testing/nodes.ts";
import { runScript } from "./testing/run-script.ts";

test("tickets run concurrently, and deliver signals", async () => {
  const { address } = await startPair({
    WORK: (n, context) => new Promise((resolve) => context.onSignal((name) => resolve(n + name.length))),
  });
  const output = await runScript(
    address,
    `const probe = connectSync(PROBE_V1, address);
     const [slow, fast] = [probe.WORK.send(100), probe.ADD.send(1, 1)];
     const first = fast.wait();
     slow.signal("SIGCONT");
     printJson(first, slow.wait(), slow.wait());`,
  );
  expect(output).toEqual([2, 107, 107]);
});

test.each(["", "process.exit(0);"])(
  "messages are delivered from a script that ends with %j",
  async (ending) => {
    const seen: number[] = [];
    const { address } = await startPair({ NOTE: (n) => seen.push(n) });
    await runScript(
      address,
      `const probe = connectSync(PROBE_V1, address); for (let n = 0; n < 5000; n++) probe.NOTE(n); ${ending}`,
    );
    await waitUntil(() => seen.length === 5000);
    expect(seen).toEqual(createRange(5000));
  },
);

test("a group and the target 'members' both distribute calls", async () => {
  const pairs = await Promise.all([1, 2].map((id) => startPair({ WORK: () => id }, { id })));
  using directory = mkdtempDisposableSync(join(tmpdir(), "ics-blocking-"));
  const clustertab = join(directory.path, "clustertab");
  writeFileSync(clustertab, pairs.map(({ address }, index) => `${index + 1} ${address}\n`).join(""));
  const output = await runScript(
    pairs[0].address,
    `const getServerIds = (target) => {
       using probe = connectSync(PROBE_V1, target, { clustertab: ${JSON.stringify(clustertab)} });
       const ids = new Set();
       while (ids.size < 2) ids.add(probe.WORK(0));
       return [...ids].sort();
     };
     printJson(getServerIds([address, 2]), getServerIds("members"));`,
  );
  expect(output).toEqual([
    [1, 2],
    [1, 2],
  ]);
});

test("an invalid target is a TypeError that names it", async () => {
  const output = await runScript(
    "",
    `const targets = [process.stdout, [process.stdout], undefined, () => {}, [[1]], [], ["nowhere"]];
     printJson(...targets.map((target) => { try { connectSync(PROBE_V1, target); } catch (error) { return String(error); } }));`,
  );
  const reasons = [
    /got a stream/,
    /got a stream/,
    /got undefined/,
    /got a function/,
    /got an array/,
    /requires at least one target/,
    /nowhere/,
  ];
  expect(output).toEqual(reasons.map((reason) => expect.stringMatching(`^TypeError: .*${reason.source}`)));
});

test("a call inherits the remaining time of its parent, up to its own timeout", async () => {
  const { address } = await startPair({
    WORK: (_n, { deadline }) => Math.round((deadline - Date.now()) / 10_000),
  });
  const output = await runScript(
    address,
    `const parent = { signal: new AbortController().signal, deadline: Date.now() + 60_000 };
     const probe = connectSync(PROBE_V1, address);
     printJson(
       probe.WORK(0, { parent }),
       probe.WORK(0, { parent, timeoutMs: 10_000 }),
       probe.WORK(0, { parent, timeoutMs: 90_000 }),
       connectSync(PROBE_V1, address, { parent }).WORK(0),
       catchError(() => probe.WORK(0, { parent: { ...parent, deadline: Date.now() - 1 } })),
     );`,
  );
  expect(output).toMatchObject([6, 1, 6, 6, { code: "TIMEOUT", mayHaveRun: false }]);
});

test("a handler's blocking call inherits its priority, and its deadline only through parent", async () => {
  const { address } = await startPair({
    WORK: (_n, { deadline }) => Math.round((deadline - Date.now()) / 5000),
    READ: (_n, { priority }) => priority,
  });
  const output = await runScript(
    address,
    `const { createNode } = await import("ics-rpc");
     const probe = connectSync(PROBE_V1, address);
     probe.ADD(0, 0, { priority: 1 });
     await using node = await createNode({ listen: ["memory://front"] });
     node.serve(PROBE_V1, { TOUCH: (parent) => printJson(probe.READ(0), probe.WORK(0), probe.WORK(0, { parent })) });
     await node.client(PROBE_V1, "memory://front").TOUCH({ timeoutMs: 10_000 });`,
  );
  expect(output).toEqual([1, 5, 2]);
});

test("a parent's signal cancels a ticket, and later calls do not run", async () => {
  const signals: AbortSignal[] = [];
  const { address } = await startPair({ WORK: (_n, { signal }) => new Promise(() => signals.push(signal)) });
  const output = await runScript(
    address,
    `const controller = new AbortController();
     const parent = { signal: controller.signal, deadline: undefined };
     const probe = connectSync(PROBE_V1, address);
     const ticket = probe.WORK.send(1, { parent });
     probe.ADD(0, 0);
     controller.abort("reason");
     const getFailure = (action) => { try { action(); } catch ({ code, mayHaveRun, cause }) { return [code, mayHaveRun, cause]; } };
     printJson(getFailure(ticket.wait), getFailure(() => probe.WORK(2, { parent })));`,
  );
  expect(output).toEqual([
    ["CANCELLED", true, "reason"],
    ["CANCELLED", false, "reason"],
  ]);
  expect(signals).toHaveLength(1);
});

test("a ticket decodes its result once, within the heap limit of a call", async () => {
  const { address } = await startPair({ ECHO_ALL: (blobs) => blobs });
  const output = await runScript(
    address,
    `const probe = connectSync(PROBE_V1, address, { limits: { maxDecodedBytes: 100_000 } });
     const large = Buffer.alloc(100_000, "abc");
     const ticket = probe.ECHO.send(large);
     printJson(
       ticket.wait() === ticket.wait() && large.equals(ticket.wait()),
       catchError(() => probe.ECHO_ALL(Array(1000).fill(new Uint8Array(0)))),
     );`,
  );
  expect(output).toMatchObject([
    true,
    { code: "TOO_LARGE", message: expect.stringContaining("limits.maxDecodedBytes") },
  ]);
});

test("blocking calls and messages carry metadata, and an error's stack shows the caller", async () => {
  const received = [];
  const { address } = await startPair({
    GREET: (_name, { metadata }) => JSON.stringify(metadata),
    NOTE: (_n, { metadata }) => received.push(metadata),
  });
  const output = await runScript(
    address,
    `const probe = connectSync(PROBE_V1, address, { metadata: { a: "1" } });
     probe.NOTE(0, { metadata: { a: "2" } });
     function loadInvoice() { try { probe.READ(0); } catch (error) { return error.stack; } }
     printJson(
       probe.GREET(""),
       probe.GREET.send("", { metadata: { b: "2" } }).wait(),
       catchError(() => probe.GREET("", { metadata: { b: "x".repeat(16_368) } })).message,
       loadInvoice(),
     );`,
  );
  expect(output).toEqual([
    '{"a":"1"}',
    '{"a":"1","b":"2"}',
    expect.stringContaining("exceeds the maximum of 16384"),
    expect.stringContaining("at loadInvoice"),
  ]);
  expect(received).toEqual([{ a: "2" }]);
});
