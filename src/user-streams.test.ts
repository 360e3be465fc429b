import { randomBytes } from "node:crypto";
import { once } from "node:events";
import type { AddressInfo } from "node:net";
import { Duplex, PassThrough } from "node:stream";
import * as tls from "node:tls";
import { expect, test } from "vitest";
import { testConformance } from "./testing/conformance.ts";
import { createRange, expectRpcError, startNode, startPair, waitUntil } from "./testing/nodes.ts";
import { PROBE_V1 } from "./testing/probe.gen.ts";
import { startRole } from "./transport/onc/testing/processes.ts";
import { createCall, createSuccessReply, encodeRecord, TCP, WORK } from "./transport/onc/testing/wire.ts";

async function createPassThroughPair(): Promise<[Duplex, Duplex]> {
  const [up, down] = [new PassThrough(), new PassThrough()];
  return [Duplex.from({ readable: up, writable: down }), Duplex.from({ readable: down, writable: up })];
}

async function createTlsSocketPair(): Promise<[Duplex, Duplex]> {
  const psk = randomBytes(32);
  const server = tls.createServer({ pskCallback: () => psk });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const client = tls.connect((server.address() as AddressInfo).port, "127.0.0.1", {
    pskCallback: () => ({ psk, identity: "test" }),
    checkServerIdentity: () => undefined,
  });
  const [serverStream] = await once(server, "secureConnection");
  server.close();
  return [serverStream, client];
}

testConformance("a pair of PassThroughs", { streams: createPassThroughPair, ics: false });
testConformance("a TLS socket", { streams: createTlsSocketPair, ics: false });

test("a child serves on its standard input and output, and exits when they end", async () => {
  const { child, exitCode } = startRole("stdio");
  const app = await startNode();
  const probe = app.client(PROBE_V1, Duplex.from({ readable: child.stdout, writable: child.stdin }));
  const blob = randomBytes(3_000_000);
  expect(blob.equals(await probe.ECHO(blob))).toBe(true);
  await app.close();
  expect(await exitCode).toBe(0);
});

test("a reply is not missed on a stream that delivers within write()", async () => {
  const ends: Duplex[] = createRange(2).map(
    (index) =>
      new Duplex({
        read() {},
        write(chunk, _encoding, done) {
          ends[1 - index].push(chunk);
          done();
        },
      }),
  );
  const { server, app } = await startPair({}, TCP);
  server.accept(ends[0]);
  const probe = app.client(PROBE_V1, ends[1]);
  for (const size of [1, 20_000, 20_000, 300_000]) {
    expect(await probe.ECHO(new Uint8Array(size), { timeoutMs: 5000 })).toHaveLength(size);
    await new Promise(setImmediate);
  }
});

test("paused streams are resumed", async () => {
  const [serverStream, clientStream] = await createPassThroughPair();
  const { server, app } = await startPair({}, TCP);
  server.accept(serverStream.pause());
  expect(await app.client(PROBE_V1, clientStream.pause()).ADD(1, 2)).toBe(3);
});

test("the chunks of a user's stream are not modified", async () => {
  const [serverStream, clientStream] = await createPassThroughPair();
  (await startPair({ WORK: (n) => n }, TCP)).server.accept(serverStream);
  const request = encodeRecord(createCall(1, WORK, [7]));
  const chunks = createRange(request.length / 4).map(
    (i) => new Uint8Array(request.subarray(4 * i, 4 * i + 4)),
  );
  const replied = once(clientStream, "data");
  for (const chunk of chunks) {
    clientStream.write(chunk);
    await new Promise(setImmediate);
  }
  await replied;
  expect(Buffer.concat(chunks)).toEqual(request);
});

test("a client that half-closes receives its reply on a socket with default options", async () => {
  const [serverStream, clientStream] = await createTlsSocketPair();
  const handleWork = async (n: number) => {
    await waitUntil(() => serverStream.readableEnded);
    await new Promise(setImmediate);
    return n;
  };
  (await startPair({ WORK: handleWork }, TCP)).server.accept(serverStream);
  clientStream.end(encodeRecord(createCall(1, WORK, [7])));
  expect(Buffer.concat(await clientStream.toArray())).toEqual(encodeRecord(createSuccessReply(1, 7)));
});

test("an object-mode stream that never completes a write applies back-pressure", async () => {
  const app = (await startNode({ limits: { drainMs: 1 } })).on("lost", () => {});
  const probe = app.client(PROBE_V1, new Duplex({ objectMode: true, read() {}, write() {} }));
  await probe.STORE.message(new Uint8Array(2_000_000));
  expect((await expectRpcError(probe.NOTE.message(0, { timeoutMs: 20 }))).code).toBe("TIMEOUT");
});

test("a stream with a text encoding is rejected", async () => {
  const node = await startNode();
  expect(() => node.accept(new PassThrough().setEncoding("utf8"))).toThrow("setEncoding");
  expect(() => node.client(PROBE_V1, new PassThrough().setEncoding("utf8"))).toThrow("setEncoding");
});
