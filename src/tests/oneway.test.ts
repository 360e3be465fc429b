import { expect, test } from "vitest";
import * as ics from "../ics/index.ts";
import { expectRpcError, ICS_LOOPBACK, startNode, startPair } from "../testing/nodes.ts";
import { PROBE_V1 } from "../testing/probe.gen.ts";

const { NOTE, TOUCH } = PROBE_V1.procedures;
/** The service as a client compiles it without the `.svc` file. */
const UNMARKED = {
  ...PROBE_V1,
  procedures: { NOTE: { ...NOTE, oneway: undefined }, MALFORMED: { ...TOUCH, number: NOTE.number } },
};

test("an ICS RPC to a procedure that only the server marks oneway resolves once it is accepted", async () => {
  const started = Promise.withResolvers();
  const gate = Promise.withResolvers();
  const handleNote = (n) => {
    started.resolve(n);
    return gate.promise;
  };
  const { app, address } = await startPair({ NOTE: handleNote });
  expect([await app.client(UNMARKED, address).NOTE(7), await started.promise]).toEqual([undefined, 7]);
  gate.resolve();
});

test("an RPC to a oneway procedure gets the usual error replies", async () => {
  const served = await startPair({ NOTE: () => {} });
  const unserved = await startPair({});
  expect((await expectRpcError(served.app.client(UNMARKED, served.address).MALFORMED())).code).toBe(
    "GARBAGE_ARGS",
  );
  expect((await expectRpcError(served.app.client(UNMARKED, unserved.address).NOTE(1))).code).toBe(
    "PROC_UNAVAIL",
  );
});

test("an RPC to a oneway procedure resolves with a raw routine that sends no reply, and through a gateway", async () => {
  const server = await startNode({ listen: [ICS_LOOPBACK] });
  ics.ics_svc_register(server.ics, PROBE_V1, ics.icssvr_recv);
  const gateway = await startNode({ listen: [ICS_LOOPBACK] });
  gateway.forward(PROBE_V1, server.addresses[0]);
  const app = await startNode();
  for (const node of [server, gateway])
    expect(await app.client(UNMARKED, node.addresses[0]).NOTE(1)).toBeUndefined();
});
