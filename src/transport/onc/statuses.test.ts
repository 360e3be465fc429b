import { describe, expect, test } from "vitest";
import { expectRpcError, startNode, startPair } from "../../testing/nodes.ts";
import { PROBE_V1, SIDE_V2, SIDE_V3 } from "../../testing/probe.gen.ts";
import {
  ADD,
  connectTcpClient,
  createCall,
  createSuccessReply,
  createUdpPeer,
  NOTE,
  startTcpServer,
  TCP,
  TOUCH,
  UDP,
  WORK,
} from "./testing/wire.ts";

const { program } = PROBE_V1;
const STATUSES = [
  ["PROG_UNAVAIL", [0, 2, 77, 1, 0, 0, 0, 0, 0], [0, 0, 0, 1], {}],
  ["PROG_MISMATCH", [0, 2, SIDE_V2.program, 4, 0, 0, 0, 0, 0], [0, 0, 0, 2, 2, 3], { low: 2, high: 3 }],
  ["PROC_UNAVAIL", createCall(0, 99).slice(1), [0, 0, 0, 3], {}],
  ["GARBAGE_ARGS", createCall(0, ADD, [1]).slice(1), [0, 0, 0, 4], {}],
  ["SYSTEM_ERR", createCall(0, WORK, [1]).slice(1), [0, 0, 0, 5], { mayHaveRun: true }],
  ["RPC_MISMATCH", [0, 3, program, 1, 0, 0, 0, 0, 0], [1, 0, 2, 2], { low: 2, high: 2 }],
  ["AUTH_ERROR", createCall(0, TOUCH).slice(1), [1, 1, 5], { authStatus: 5 }],
] as const;

describe.each([
  ["TCP", TCP, connectTcpClient],
  ["UDP", UDP, createUdpPeer],
])("over %s", (name, options, connectPeer) => {
  test.each(STATUSES)("a server sends %s, and continues serving", async (_code, request, reply) => {
    const { server, address } = await startPair(
      { WORK: () => Promise.reject(new Error("no")), TOUCH: (context) => context.refuseAuth() },
      options,
    );
    server.on("fault", () => {}).serve(SIDE_V2, {});
    server.serve(SIDE_V3, {});
    const peer = await connectPeer(address);
    peer.send([0xffff_fffe, ...request]);
    expect(await peer.readWords()).toEqual([0xffff_fffe, 1, ...reply]);
    peer.send(createCall(2, 0));
    expect(await peer.readWords()).toEqual(createSuccessReply(2));
  });

  async function callWithMockReply(reply: readonly number[]) {
    const mock = name === "TCP" ? await startTcpServer() : await createUdpPeer();
    const sum = (await startNode()).client(PROBE_V1, mock.address).ADD(2, 3);
    const peer = "accept" in mock ? await mock.accept() : mock;
    const request = await peer.readWords();
    expect(request).toEqual(createCall(request[0], ADD, [2, 3]));
    peer.send([request[0], 1, ...reply]);
    return sum;
  }

  test.each(STATUSES)("a client reads %s", async (code, _request, reply, fields) => {
    expect(await expectRpcError(callWithMockReply(reply))).toMatchObject({
      code,
      mayHaveRun: false,
      ...fields,
    });
  });

  test("a client skips a verifier, and reports an unknown status as GARBAGE_REPLY", async () => {
    expect(await callWithMockReply([0, 2, 5, 1, 0, 0, 5])).toBe(5);
    expect((await expectRpcError(callWithMockReply([0, 0, 0, 6]))).code).toBe("GARBAGE_REPLY");
  });

  test("a one-way procedure sends no reply, and an ordinary void procedure does", async () => {
    const seen: number[] = [];
    const peer = await connectPeer(
      (await startPair({ NOTE: (n) => seen.push(n), TOUCH: () => {} }, options)).address,
    );
    peer.send(createCall(1, NOTE, [8]), createCall(2, TOUCH));
    expect([await peer.readWords(), seen]).toEqual([createSuccessReply(2), [8]]);
  });
});
