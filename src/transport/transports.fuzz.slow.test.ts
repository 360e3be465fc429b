import { deepStrictEqual } from "node:assert";
import { readdirSync } from "node:fs";
import * as fc from "fast-check";
import { XdrError } from "../../xdr/index.ts";
import { createNode, type Node, RpcError } from "../index.ts";
import { defineFuzzTest, MUTATIONS } from "../testing/fuzz.ts";
import { type Fault, type FaultTarget, startMutatingRelay } from "../testing/mutating-relay.ts";
import { startPair, waitUntil } from "../testing/nodes.ts";
import { PROBE_V1, SIDE_V2 } from "../testing/probe.gen.ts";

const auth = { stamp: 0, machinename: "box", uid: 1000, gid: 100, gids: [4, 5] };
/**
 * A corrupted xid or length leaves a call unanswered. A timeout is a valid outcome, so a short one cannot fail
 * the test.
 */
const SHORT_TIMEOUT_MS = 60;
/** The number of concurrent clients in one case, so that their timeouts overlap. */
const CLIENT_COUNT = 8;

const countOpenFiles = () => readdirSync("/dev/fd").length;

/** Sends every kind of call, and triggers every kind of reply. */
async function sendAllCallKinds(app: Node, address: string, timeoutMs: number) {
  const probe = app.client(PROBE_V1, address, { timeoutMs });
  const cancel = new AbortController();
  const calls = [
    probe.WORK(0, { signal: cancel.signal }),
    probe.NOTE.message(1),
    app.client(SIDE_V2, address, { timeoutMs }).WORK(1),
    probe.ADD(2, 3, { auth }),
    probe.ECHO(new Uint8Array(320), { priority: 1 }),
    probe.GREET("Zoë").finally(() => cancel.abort()),
  ];
  const outcomes = await Promise.allSettled(calls);
  for (const outcome of outcomes) {
    if (outcome.status === "rejected" && !(outcome.reason instanceof RpcError)) throw outcome.reason;
  }
  return outcomes.slice(-3).every(({ status }) => status === "fulfilled") ? "answered" : "failed";
}

async function runFaultyClient(
  target: string,
  victim: FaultTarget,
  faults: Fault[],
  timeoutMs = SHORT_TIMEOUT_MS,
) {
  const relay = await startMutatingRelay(target, victim, faults);
  const app = await createNode({ limits: { drainMs: SHORT_TIMEOUT_MS } });
  const reported: unknown[] = [];
  app.on("lost", () => {});
  app.on("fault", ({ subject, error }) => {
    if (!subject.startsWith("handshake to")) reported.push(error);
  });
  try {
    const outcome = await sendAllCallKinds(app, relay.address, timeoutMs);
    deepStrictEqual(await app.client(PROBE_V1, target).ADD(2, 3), 5);
    await waitUntil(() => app.stats().client.callsPending === 0);
    deepStrictEqual(reported, []);
    return outcome;
  } finally {
    await app.close();
    relay.close();
  }
}

for (const [scheme, messages] of [
  ["ics", 13],
  ["tcp", 6],
  ["udp", 6],
] as const) {
  for (const victim of ["server", "client"] as const) {
    const name = `${scheme}: a ${victim} that receives corrupted messages keeps working, and leaks no handles or descriptors`;
    defineFuzzTest(name, { cases: 8, outcomes: ["failed"] }, async () => {
      const { server, address, probe } = await startPair(
        {
          NOTE: () => {},
          GREET: (text) => text,
          WORK: (n) => new Promise((resolve) => setTimeout(resolve, 5, n)),
        },
        { listen: [`${scheme}://127.0.0.1:0`] },
      );
      const reported: unknown[] = [];
      // Faults are expected for arguments that fail to decode, and for rejected one-way messages and handshakes.
      server.on("fault", ({ subject, error }) => {
        if (subject.startsWith("handshake from")) return;
        if (!(error instanceof XdrError || /; it did not run\)$/.test(String(error)))) reported.push(error);
      });
      await probe.ADD(2, 3);
      const files = countOpenFiles();
      deepStrictEqual(await runFaultyClient(address, victim, [], 25_000), "answered");
      const fault = fc.record({
        index: fc.noBias(fc.nat(messages - 1)),
        mutation: MUTATIONS,
        framing: fc.constantFrom("whole", "whole", "fragments", "raw"),
      });
      const faults = fc.array(fault, { minLength: 1, maxLength: 2 });
      return [
        fc.array(faults, { minLength: CLIENT_COUNT, maxLength: CLIENT_COUNT }),
        async (clients) => {
          const outcomes = await Promise.all(clients.map((each) => runFaultyClient(address, victim, each)));
          deepStrictEqual(await probe.ADD(2, 3), 5);
          await waitUntil(() => countOpenFiles() <= files);
          await waitUntil(() => server.stats().server.handlesPresent === server.stats().server.handlesIdle);
          deepStrictEqual(reported.splice(0), []);
          return outcomes.includes("failed") ? "failed" : "answered";
        },
      ];
    });
  }
}
