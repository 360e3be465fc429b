import { expect, test } from "vitest";
import { createRange, expectRpcError, startPair } from "../../testing/nodes.ts";
import { PROBE_V1 } from "../../testing/probe.gen.ts";
import * as ics from "../index.ts";

const ADDRESSES = ["ics://127.0.0.1:0", "tcp://127.0.0.1:0"];
const createBlob = (index) =>
  new Uint8Array(index % 50 === 0 ? 3000 : index % 190).map((_, at) => index + at);

test.each(ADDRESSES)(
  "on %s a long send queue keeps each call's arguments in few buffers",
  async (address) => {
    const { app, probe } = await startPair({}, { listen: [address] });
    const blobs = createRange(1000).map(createBlob);
    const results = Promise.all(blobs.map((blob) => probe.ECHO(blob)));
    expect(app.ics.client.buffers.createdCount).toBeLessThan(100);
    expect(await results).toEqual(blobs);
    expect(app.ics.client.unbufferedCallCount).toBe(0);
  },
);

test("cancelling compacted calls leaves the other calls' arguments intact", async () => {
  const { app, probe } = await startPair({});
  const controller = new AbortController();
  const blobs = createRange(300).map(createBlob);
  const results = blobs.map((blob, index) =>
    index % 2
      ? probe.ECHO(blob)
      : expectRpcError(probe.ECHO(blob, { signal: controller.signal })).then(({ code }) => code),
  );
  controller.abort();
  expect(await Promise.all(results)).toEqual(blobs.map((blob, index) => (index % 2 ? blob : "CANCELLED")));
  expect(app.ics.client.unbufferedCallCount).toBe(0);
});

test.each(ADDRESSES)("on %s a raw handle's reply is readable after later replies", async (listen) => {
  const { app, address } = await startPair({}, { listen: [listen] });
  const blobs = createRange(200).map(createBlob);
  const handles = [];
  for (const blob of blobs) {
    const handle = ics.icscli_handle_get(app.ics, address, PROBE_V1, PROBE_V1.procedures.ECHO.number);
    ics.icscli_encode_opaque(handle, blob);
    ics.icscli_send(handle);
    await ics.icscli_wait(handle);
    handles.push(handle);
  }
  expect(handles.map((handle) => ics.icscli_decode_opaque(handle))).toEqual(blobs);
});
