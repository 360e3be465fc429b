import { deepStrictEqual, equal } from "node:assert/strict";
import { EventEmitter, once } from "node:events";
import { createNode, type Node } from "ics-rpc";
import { emitModule, loadSchema, parseSchema } from "../../idl/index.ts";
import { BENCH_V1 } from "../calls/bench.gen.js";
import { ATTR, checkTouch, touchAttr } from "../calls/service.ts";
import { createCodec } from "../codecs/ics-rpc.ts";
import { createArray, OWN_WORKLOADS } from "../codecs/workloads.ts";
import { generateIdl } from "../commands/inputs.ts";

/** The benchmark state for one item count. */
export interface Fixture {
  /** The operation that is timed. */
  run(): unknown;
  /** Runs and validates the operation, and resolves with the data to retain. Called once, on an unused fixture. */
  retainItems(): Promise<unknown>;
  close?(): Promise<void>;
}

export interface Row {
  readonly name: string;
  /** The item count of the baseline measurement. */
  readonly baseSize: number;
  createFixture(size: number): Promise<Fixture>;
}

/** The default of `limits.maxDaemons`. Additional calls are queued. */
const MAX_DAEMONS = 1024;

/** Repeats the items of the codec workload named `workload` up to `size` items. */
async function createCodecFixture(workload: string, size: number): Promise<Fixture> {
  const [{ unit, type, value }] = OWN_WORKLOADS.filter(({ name }) => name === workload);
  const codec = await createCodec(loadSchema(unit.files), type);
  const pattern = value as unknown[];
  const items = createArray(size, (index) => pattern[index % pattern.length]);
  return {
    run: () => codec.decode(codec.encode(items)),
    async retainItems() {
      const bytes = codec.encode(items);
      const decoded = codec.decode(bytes);
      deepStrictEqual(decoded, items);
      return [bytes, decoded];
    },
  };
}

async function createCallsFixture(size: number): Promise<Fixture> {
  const [server, caller] = [await createNode({ listen: ["ics://127.0.0.1:0"] }), await createNode()];
  const events = new EventEmitter();
  let gate: Promise<unknown> | undefined;
  let runningCount = 0;
  server.serve(BENCH_V1, {
    TOUCH(attr) {
      if (!gate) return touchAttr(attr);
      if (++runningCount === Math.min(size, MAX_DAEMONS)) events.emit("full");
      return gate.then(() => touchAttr(attr));
    },
  });
  const client = caller.client(BENCH_V1, server.addresses[0]);
  checkTouch(await client.TOUCH(ATTR));
  const run = (): Promise<unknown[]> => Promise.all(createArray(size, () => client.TOUCH(ATTR)));
  let pendingResults: Promise<unknown[]> | undefined;
  return {
    run,
    async retainItems() {
      gate = once(events, "open");
      pendingResults = run();
      await Promise.race([once(events, "full"), pendingResults]);
    },
    async close() {
      events.emit("open");
      (await pendingResults)?.forEach(checkTouch);
      await closeAll([caller, server]);
    },
  };
}

/** Opens each connection from a separate client node, which makes one call. */
async function createConnectionsFixture(scheme: string, size: number): Promise<Fixture> {
  const server = await createNode({ listen: [`${scheme}://127.0.0.1:0`] });
  server.serve(BENCH_V1, { TOUCH: touchAttr });
  const connectClient = async (): Promise<Node> => {
    // There are fewer reserved ports than connections, and only root can bind them.
    const caller = await createNode({ reservedPort: false });
    equal((await caller.client(BENCH_V1, server.addresses[0]).TOUCH(ATTR)).nlink, ATTR.nlink + 1);
    return caller;
  };
  const connectAll = (): Promise<Node[]> => Promise.all(createArray(size, connectClient));
  let retainedNodes: Node[] = [];
  return {
    run: async () => closeAll(await connectAll()),
    async retainItems() {
      retainedNodes = await connectAll();
    },
    close: () => closeAll([...retainedNodes, server]),
  };
}

async function closeAll(nodes: readonly Node[]): Promise<void> {
  await Promise.all(nodes.map((node) => node.close()));
}

async function createCompilerFixture(size: number): Promise<Fixture> {
  const text = generateIdl(size / 4 - 1);
  equal(text.trimEnd().split("\n").length, size);
  const run = (): unknown => {
    const schema = parseSchema(text);
    return [schema, Buffer.from(emitModule(schema, { language: "ts", resolve: (specifier) => specifier }))];
  };
  return { run, retainItems: async () => run() };
}

export const ROWS: readonly Row[] = [
  {
    name: "array elements, integers",
    baseSize: 10_000,
    createFixture: (size) => createCodecFixture("integers", size),
  },
  {
    name: "array elements, unions",
    baseSize: 10_000,
    createFixture: (size) => createCodecFixture("unions", size),
  },
  { name: "list nodes", baseSize: 10_000, createFixture: (size) => createCodecFixture("linked-list", size) },
  { name: "calls in flight", baseSize: 64, createFixture: createCallsFixture },
  { name: "calls in flight, a burst", baseSize: 2000, createFixture: createCallsFixture },
  { name: "connections, ICS", baseSize: 100, createFixture: (size) => createConnectionsFixture("ics", size) },
  { name: "connections, TCP", baseSize: 100, createFixture: (size) => createConnectionsFixture("tcp", size) },
  { name: ".x lines", baseSize: 400, createFixture: createCompilerFixture },
];
