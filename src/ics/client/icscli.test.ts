import { randomBytes } from "node:crypto";
import { expect, test } from "vitest";
import { createRange, ICS_LOOPBACK, startNode } from "../../testing/nodes.ts";
import * as ics from "../index.ts";

const RAW = { name: "RAW", program: 0x2000_1003, version: 1 };

async function startRawServer(routine: (handle: ics.ServerHandle) => unknown) {
  const server = await startNode({ listen: [ICS_LOOPBACK] });
  ics.ics_svc_register(server.ics, RAW, routine);
  const app = await startNode();
  return { server, open: () => ics.icscli_handle_get(app.ics, server.addresses[0], RAW, 1) };
}

function replyWithDouble(handle: ics.ServerHandle) {
  const n = ics.icssvr_decode_int(handle);
  ics.icssvr_decode_done(handle);
  ics.icssvr_encode_int(handle, 2 * n);
  ics.icssvr_reply(handle);
  ics.icssvr_recv(handle);
}

test("handles that are open concurrently have separate write positions and replies", async () => {
  const { open: openHandle } = await startRawServer((handle) => {
    const [n, text] = [ics.icssvr_decode_int(handle), ics.icssvr_decode_string(handle)];
    ics.icssvr_decode_done(handle);
    ics.icssvr_encode_string(handle, text.repeat(n));
    ics.icssvr_reply(handle);
    ics.icssvr_recv(handle);
  });
  const handles = createRange(50).map(openHandle);
  for (const [n, handle] of handles.entries()) ics.icscli_encode_int(handle, n);
  for (const [n, handle] of handles.entries()) ics.icscli_encode_string(handle, `<${n}>`);
  for (const handle of handles.toReversed()) ics.icscli_send(handle);
  expect(ics.icscli_get_status(handles[0])).toBe("PENDING");
  expect(await Promise.all(handles.map(ics.icscli_wait))).toEqual(handles.map(() => "OK"));
  const replies = handles.map((handle) => ics.icscli_decode_string(handle));
  expect(replies).toEqual(createRange(50).map((n) => `<${n}>`.repeat(n)));
});

test("out-of-line buffers round-trip, and the result is written to the caller's output buffer", async () => {
  const { open: openHandle } = await startRawServer((handle) => {
    const data = ics.icssvr_decode_ool_data(handle);
    ics.icssvr_decode_done(handle);
    ics.icssvr_encode_ool_data(handle, data.toReversed());
    ics.icssvr_reply(handle);
    ics.icssvr_recv(handle);
  });
  const [sent, outputBuffer] = [randomBytes(300_001), Buffer.alloc(300_001)];
  const handle = openHandle();
  ics.icscli_encode_ool_data(handle, sent);
  ics.icscli_encoderesp_ool_data(handle, outputBuffer);
  ics.icscli_send(handle);
  await ics.icscli_wait(handle);
  expect(ics.icscli_decode_ool_data(handle).buffer).toBe(outputBuffer.buffer);
  expect(outputBuffer.equals(sent.toReversed())).toBe(true);
});

test("a callback receives its callarg, and can read the transport's status", async () => {
  const { server, open: openHandle } = await startRawServer(replyWithDouble);
  server.on("fault", () => {});
  const done = Promise.withResolvers<unknown[]>();
  const handle = openHandle();
  ics.icscli_send(handle);
  ics.icscli_wait_callback(
    handle,
    (settledHandle, callarg) => done.resolve([ics.icscli_get_status(settledHandle), callarg]),
    7,
  );
  expect(await done.promise).toEqual(["GARBAGE_ARGS", 7]);
  expect(() => ics.icscli_decode_int(handle)).toThrow("GARBAGE_ARGS");
});

test("a handle that is retained after its call exposes no other call's data", async () => {
  const retainedHandles: ics.ServerHandle[] = [];
  const { open: openHandle } = await startRawServer((handle) => {
    retainedHandles.push(handle);
    replyWithDouble(handle);
  });
  const handles = [];
  for (const n of createRange(3)) {
    const handle = openHandle();
    handles.push(handle);
    ics.icscli_encode_int(handle, n);
    ics.icscli_send(handle);
    await ics.icscli_wait(handle);
    expect(ics.icscli_decode_int(handle)).toBe(2 * n);
    ics.icscli_handle_release(handle);
  }
  expect(() => ics.icscli_decode_int(handles[0])).toThrow("released");
  expect(() => ics.icscli_send(handles[0])).toThrow("already been sent");
  expect(() => ics.icssvr_decode_int(retainedHandles[0])).toThrow("cannot read the arguments");
  expect(() => ics.icssvr_encode_int(retainedHandles[0], 1)).toThrow("cannot write the result");
});
