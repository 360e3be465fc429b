import { context, propagation, SpanKind, SpanStatusCode, trace } from "@opentelemetry/api";
import { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } from "@opentelemetry/sdk-trace-node";
import * as conventions from "@opentelemetry/semantic-conventions";
import { beforeEach, expect, test, vi } from "vitest";
import { createNode } from "../index.ts";
import {
  createRange,
  expectRpcError,
  ICS_LOOPBACK,
  startNode,
  startPair,
  waitForEvent,
  waitUntil,
} from "../testing/nodes.ts";
import { PROBE_V1, SIDE_V2 } from "../testing/probe.gen.ts";
import { getAddressAttributes } from "./attributes.ts";
import { instrumentNode } from "./index.ts";

const exporter = new InMemorySpanExporter();
const processor = new SimpleSpanProcessor(exporter);
new NodeTracerProvider({ spanProcessors: [processor] }).register();
const tracer = trace.getTracer("test");

beforeEach(() => {
  vi.restoreAllMocks();
  exporter.reset();
});

async function startTracedPair(...args: Parameters<typeof startPair>) {
  const pair = await startPair(...args);
  instrumentNode(pair.server);
  instrumentNode(pair.app);
  return pair;
}

function runInSpan<T>(name: string, action: () => Promise<T>): Promise<T> {
  return tracer.startActiveSpan(name, (span) => action().finally(() => span.end()));
}

async function waitForSpans(count: number) {
  await waitUntil(() => exporter.getFinishedSpans().length >= count);
  expect(exporter.getFinishedSpans()).toHaveLength(count);
  return exporter.getFinishedSpans();
}

/** Returns the path from the root of each span that has no child. */
function listPaths(spans): string[] {
  const findParent = ({ parentSpanContext: parent }) =>
    spans.find(
      (each) => each.spanContext().spanId === parent?.spanId && each.spanContext().traceId === parent.traceId,
    );
  const formatPath = (span) =>
    `${findParent(span) ? `${formatPath(findParent(span))} > ` : ""}${SpanKind[span.kind]} ${span.name}`;
  return spans
    .filter((span) => !spans.some((each) => findParent(each) === span))
    .map(formatPath)
    .sort();
}

const formatHop = (name: string) => `CLIENT ${name} > SERVER ${name}`;

test.each([
  ["by name", "SERVER PROBE_V1/WORK > CLIENT PROBE_V1/WORK > "],
  ["as an unknown program", "SERVER ics_rpc > CLIENT ics_rpc > "],
  ["without tracing", ""],
])("a call that a gateway relays %s to a handler that calls on is one trace", async (mode, gatewaySpans) => {
  const backend = await startTracedPair({
    READ: () => Number(propagation.getActiveBaggage().getEntry("shard").value),
  });
  const front = await startTracedPair({
    async WORK(n, { metadata }) {
      await Promise.resolve();
      return n + Number(metadata.tenant) + (await front.server.client(PROBE_V1, backend.address).READ(0));
    },
  });
  const gateway = await startNode({ listen: [ICS_LOOPBACK] });
  if (mode === "by name") gateway.forward(PROBE_V1, front.address);
  else gateway.forward(front.address);
  if (gatewaySpans) instrumentNode(gateway);
  const probe = front.app.client(PROBE_V1, gateway.addresses[0], { metadata: { tenant: "20" } });
  const baggage = propagation.createBaggage({ shard: { value: "300" } });

  const result = await context.with(propagation.setBaggage(context.active(), baggage), () =>
    runInSpan("request", () => probe.WORK(1)),
  );

  expect(result).toBe(321);
  const spans = await waitForSpans(gatewaySpans ? 7 : 5);
  expect(listPaths(spans)).toEqual([
    `INTERNAL request > CLIENT PROBE_V1/WORK > ${gatewaySpans}SERVER PROBE_V1/WORK > ${formatHop("PROBE_V1/READ")}`,
  ]);
});

test("spans have the stable attributes of the RPC conventions, and a group's probe has no span", async () => {
  const { app, address } = await startTracedPair({});
  await app.client(PROBE_V1, address).ADD(2, 3);
  await app.client(PROBE_V1, [address]).ADD(2, 3);
  const attributes = {
    [conventions.ATTR_RPC_SYSTEM_NAME]: "ics_rpc",
    [conventions.ATTR_RPC_METHOD]: "PROBE_V1/ADD",
    [conventions.ATTR_RPC_STATUS_CODE]: "OK",
    [conventions.ATTR_SERVER_ADDRESS]: "127.0.0.1",
    [conventions.ATTR_SERVER_PORT]: Number(new URL(address).port),
  };
  const peerAttributes = {
    [conventions.ATTR_NETWORK_PEER_ADDRESS]: "127.0.0.1",
    [conventions.ATTR_NETWORK_PEER_PORT]: expect.any(Number),
  };
  for (const span of await waitForSpans(4)) {
    expect(span.status.code).toBe(SpanStatusCode.UNSET);
    expect(span.attributes).toEqual(
      span.kind === SpanKind.CLIENT ? attributes : { ...attributes, ...peerAttributes },
    );
  }
});

test.each([
  ["tcp://[::1]:4000", { "server.address": "::1", "server.port": 4000 }],
  ["udp://files", { "server.address": "files" }],
  ["unix:///run/my calc.sock", { "server.address": "/run/my calc.sock" }],
  ["node 7", {}],
])("the address %s has the attributes %j", (address, expected) => {
  expect(getAddressAttributes("server", address)).toEqual(expected);
});

test("a failed or rejected call is an error on both sides", async () => {
  const { server, app, address, probe } = await startTracedPair({
    WORK: () => Promise.reject(new Error("planned")),
  });
  server.on("fault", () => {});
  await expectRpcError(probe.WORK(1));
  await expectRpcError(app.client(SIDE_V2, address).WORK(1));
  const spans = await waitForSpans(4);
  expect(listPaths(spans)).toEqual([formatHop("PROBE_V1/WORK"), "CLIENT SIDE_V2/WORK > SERVER ics_rpc"]);
  expect(spans.map(({ status }) => status.code)).toEqual(Array(4).fill(SpanStatusCode.ERROR));
  expect(spans.map(({ attributes }) => attributes[conventions.ATTR_ERROR_TYPE])).toEqual([
    "SYSTEM_ERR",
    "SYSTEM_ERR",
    "PROG_UNAVAIL",
    "PROG_UNAVAIL",
  ]);
  expect(spans[2].attributes).toMatchObject({
    [conventions.ATTR_RPC_METHOD]: "_OTHER",
    [conventions.ATTR_RPC_METHOD_ORIGINAL]: "unserved/1",
  });
});

test("a call that is cancelled while it is queued has both spans", async () => {
  const release = Promise.withResolvers<number>();
  const { server, probe } = await startTracedPair(
    { WORK: () => release.promise },
    { limits: { maxDaemons: 1 } },
  );
  const controller = new AbortController();
  const running = probe.WORK(1);
  const queued = expectRpcError(probe.ADD(1, 2, { signal: controller.signal }));
  await waitUntil(() => server.stats().server.rpcsReceived === 2);
  controller.abort();
  await queued;
  const spans = await waitForSpans(2);
  expect(listPaths(spans)).toEqual([formatHop("PROBE_V1/ADD")]);
  expect(spans.map(({ attributes }) => attributes["rpc.status_code"])).toEqual(["CANCELLED", "CANCELLED"]);
  release.resolve(0);
  await running;
});

test("a broadcast message has a span for each target, which lasts until its handler ends", async () => {
  const release = Promise.withResolvers<void>();
  let startedCount = 0;
  const handlers = {
    NOTE() {
      startedCount++;
      return runInSpan("store", () => release.promise);
    },
  };
  const pairs = [await startTracedPair(handlers), await startTracedPair(handlers)];
  const everyone = pairs[0].app.broadcast(
    PROBE_V1,
    pairs.map(({ address }) => address),
  );
  await runInSpan("request", () => everyone.NOTE(1));
  await waitUntil(() => startedCount === 2);
  await waitForSpans(3);
  release.resolve();
  const path = `INTERNAL request > ${formatHop("PROBE_V1/NOTE")} > INTERNAL store`;
  expect(listPaths(await waitForSpans(7))).toEqual([path, path]);
});

test("each queued handler sees its own trace, and a call without a trace context starts a new one", async () => {
  const traceIds = new Map<number, string>();
  const { address, probe } = await startTracedPair(
    {
      async WORK(n) {
        await new Promise(setImmediate);
        traceIds.set(n, trace.getActiveSpan().spanContext().traceId);
        return n;
      },
    },
    { limits: { maxDaemons: 2 } },
  );
  const untraced = (await startNode()).client(PROBE_V1, address);
  const callerIds = await Promise.all(
    createRange(20).map((n) =>
      runInSpan("request", async () => {
        await (n % 2 ? untraced : probe).WORK(n);
        return trace.getActiveSpan().spanContext().traceId;
      }),
    ),
  );
  expect(callerIds.map((id, n) => id === traceIds.get(n))).toEqual(createRange(20).map((n) => n % 2 === 0));
  expect(new Set(traceIds.values()).size).toBe(20);
});

test("over ONC RPC, the server's span starts a new trace", async () => {
  const { probe } = await startTracedPair({}, { listen: ["tcp://127.0.0.1:0"] });
  expect(await probe.ADD(2, 3)).toBe(5);
  expect(listPaths(await waitForSpans(2))).toEqual(["CLIENT PROBE_V1/ADD", "SERVER PROBE_V1/ADD"]);
});

test("a trace context that does not fit is omitted, and the call keeps its metadata", async () => {
  const { probe } = await startTracedPair({ GREET: (_name, { metadata }) => Object.keys(metadata).join() });
  expect(await probe.GREET("", { metadata: { key: "x".repeat(16_360) } })).toBe("key");
  expect(await probe.GREET("", { metadata: { key: "x" } })).toBe("key,traceparent");
});

test.each(["onStart", "onEnd"] as const)(
  "an exception from a processor's %s is a fault, and the call succeeds",
  async (method) => {
    const { server, app, probe } = await startTracedPair({});
    vi.spyOn(processor, method).mockImplementation(() => {
      throw new Error("planned");
    });
    const faults = Promise.all([waitForEvent(app, "fault"), waitForEvent(server, "fault")]);
    expect(await probe.ADD(2, 3)).toBe(5);
    expect(await faults).toMatchObject([
      { subject: expect.stringContaining("the span of PROBE_V1.ADD to") },
      { subject: expect.stringContaining("the span of PROBE_V1.ADD from") },
    ]);
  },
);

test("instrumentNode rejects a promise, and a second call", async () => {
  const starting = createNode();
  expect(() => instrumentNode(starting as never)).toThrow("awaited result of createNode");
  await using node = await starting;
  instrumentNode(node);
  expect(() => instrumentNode(node)).toThrow("already called");
});

test("a callback to a client that lists none has both spans", async () => {
  const WORK = async (_n, { connection }) => {
    await expectRpcError(server.client(PROBE_V1, connection).ADD(1, 2));
    return 0;
  };
  const { server, probe } = await startTracedPair({ WORK }, { listen: ["tcp://127.0.0.1:0"] });
  await runInSpan("root", () => probe.WORK(1));
  const failed = (await waitForSpans(5)).filter((span) => span.attributes["error.type"] === "PROG_UNAVAIL");
  expect(failed.map((span) => span.kind)).toEqual([SpanKind.SERVER, SpanKind.CLIENT]);
  expect(failed[0].parentSpanContext).toBeUndefined();
});
