import { describe, expect, test } from "vitest";
import { MAX_ENTRY_COUNT } from "./expiring-table.ts";
import {
  CLIENT,
  createTestDecoder,
  encodeCall,
  encodeRecord,
  encodeReply,
  encodeWords,
  openIcsChannel,
  SERVER,
} from "./testing/traffic.ts";

const LARGE_BODY = Array.from({ length: 700 }, (_, index) => index % 3);
const LARGE_HEX = encodeWords(...LARGE_BODY).toHex();
const DUPLICATES = "further replies to one call (duplicates, or replies to a broadcast)";
const SKIPPED_BYTES = "bytes of RPC connections before a record boundary";

const createCallRecord = (...args) => encodeRecord(encodeCall(...args));
const createReplyRecord = (...args) => encodeRecord(encodeReply(...args));

function sendSegments(stream, bytes, segmentBytes) {
  for (let offset = 0; offset < bytes.length; offset += segmentBytes)
    stream.sendBytes(bytes.subarray(offset, offset + segmentBytes));
}

describe("TCP", () => {
  test.each([
    [1, 1],
    [3, 7],
    [1000, 1460],
    [Infinity, 5],
    [Infinity, 9000],
  ])("fragments of %d bytes in segments of %d", (fragmentBytes, segmentBytes) => {
    for (const keepsBodies of [true, false]) {
      const decoder = createTestDecoder(keepsBodies);
      const { client, server } = decoder.openConnection();
      const encodeRecords = (...messages) =>
        Buffer.concat(messages.map((each) => encodeRecord(each, fragmentBytes)));
      sendSegments(client, encodeRecords(encodeCall(1, LARGE_BODY), encodeCall(2)), segmentBytes);
      sendSegments(server, encodeRecords(encodeReply(2, LARGE_BODY), encodeReply(1)), segmentBytes);
      const body = keepsBodies ? LARGE_HEX : "";
      const { outcomes, skipped } = decoder.finishCapture();
      expect([outcomes, skipped]).toEqual([
        [
          [1, body, ""],
          [2, "", body],
        ],
        {},
      ]);
    }
  });

  test.each([1, 11, 1460, 9000])(
    "a stream joined inside a record resynchronizes, in segments of %d bytes",
    (segmentBytes) => {
      const decoder = createTestDecoder();
      const { client, server } = decoder.openConnection(false);
      const calls = [
        createCallRecord(1, LARGE_BODY).subarray(101),
        createCallRecord(2, LARGE_BODY),
        createCallRecord(3),
      ];
      // This body resembles a reply with a non-final mark.
      const replies = [
        encodeWords(7, 4096, 9, 1, 0, 0, 0, 0, 0),
        createReplyRecord(2, LARGE_BODY),
        createReplyRecord(3),
      ];
      sendSegments(client, Buffer.concat(calls), segmentBytes);
      sendSegments(server, Buffer.concat(replies), segmentBytes);
      const { outcomes, skipped } = decoder.finishCapture();
      expect(outcomes).toEqual([
        [2, LARGE_HEX, LARGE_HEX],
        [3, "", ""],
      ]);
      expect(skipped).toEqual({ [SKIPPED_BYTES]: calls[0].length + replies[0].length });
    },
  );

  test("a gap loses only the records that it touches", () => {
    const decoder = createTestDecoder();
    const { client, server } = decoder.openConnection();
    const records = [1, 2, 3, 4, 5].map((xid) => createCallRecord(xid, LARGE_BODY));
    const [bytes, size] = [Buffer.concat(records), records[0].length];
    client.sendBytes(bytes.subarray(0, 100));
    client.skipBytes(100);
    client.sendBytes(bytes.subarray(200, 2 * size + 100));
    client.skipBytes(size);
    client.sendBytes(bytes.subarray(3 * size + 100));
    server.sendBytes(Buffer.concat([1, 2, 3, 4].map((xid) => createReplyRecord(xid))));
    server.sendBytes(createReplyRecord(5, LARGE_BODY).subarray(0, 50));
    const { outcomes, skipped } = decoder.finishCapture();
    expect(outcomes).toEqual([
      [2, LARGE_HEX, ""],
      [5, LARGE_HEX, "NO_REPLY"],
    ]);
    expect(skipped).toEqual({
      "calls with bytes missing from the capture": 2,
      "replies with bytes missing from the capture": 1,
      "replies with no call": 1,
      [SKIPPED_BYTES]: size - 100,
    });
  });

  test("a first call with the wrong RPC version does not hide the later ones", () => {
    const decoder = createTestDecoder();
    const { client } = decoder.openConnection();
    client.sendBytes(Buffer.concat([createCallRecord(1).fill(3, 15, 16), createCallRecord(2)]));
    const { outcomes, skipped } = decoder.finishCapture();
    expect([outcomes, skipped]).toEqual([[[2, "", "NO_REPLY"]], { [SKIPPED_BYTES]: 44 }]);
  });

  test("a callback may have the xid of a call in the other direction", () => {
    const decoder = createTestDecoder();
    const { client, server } = decoder.openConnection();
    client.sendBytes(createCallRecord(1, [1]));
    server.sendBytes(createCallRecord(1, [2]));
    client.sendBytes(createReplyRecord(1, [3]));
    server.sendBytes(createReplyRecord(1, [4]));
    const { outcomes, calls } = decoder.finishCapture();
    expect(outcomes).toEqual([
      [1, "00000001", "00000004"],
      [1, "00000002", "00000003"],
    ]);
    expect(calls[1]).toMatchObject({ client: `tcp://${SERVER}`, server: `tcp://${CLIENT}` });
  });

  test("a call resent on a new connection is one call, and a reply may precede its call", () => {
    const decoder = createTestDecoder();
    decoder.openConnection().client.sendBytes(createCallRecord(1), 1e6);
    const { client, server } = decoder.openConnection();
    client.sendBytes(createCallRecord(1), 61e6);
    server.sendBytes(Buffer.concat([createReplyRecord(1), createReplyRecord(2, [9])]), 62e6);
    client.sendBytes(createCallRecord(2), 61.5e6);
    const { calls, outcomes } = decoder.finishCapture();
    expect(outcomes).toEqual([
      [1, "", ""],
      [2, "", "00000009"],
    ]);
    expect(calls.map((call) => call.durationMs)).toEqual([61_000, 500]);
  });

  test("an identical call after its reply on one connection is a new call", () => {
    const decoder = createTestDecoder();
    const { client, server } = decoder.openConnection();
    for (const result of [1, 2]) {
      client.sendBytes(createCallRecord(1));
      server.sendBytes(createReplyRecord(1, [result]));
    }
    decoder.openConnection().client.sendBytes(createCallRecord(1));
    const { outcomes, skipped } = decoder.finishCapture();
    expect(outcomes.map(([, , result]) => result)).toEqual(["00000001", "00000002"]);
    expect(skipped).toEqual({ "resends of a call": 1 });
  });

  test("pipelined calls with one xid get their replies in order", () => {
    const decoder = createTestDecoder();
    const { client, server } = decoder.openConnection();
    for (const argument of [1, 2, 3, 4]) client.sendBytes(createCallRecord(1, [argument]));
    for (const result of [5, 6]) server.sendBytes(createReplyRecord(1, [result]));
    const { outcomes, skipped } = decoder.finishCapture();
    expect(outcomes.map(([, , result]) => result)).toEqual(["00000005", "00000006", "NO_REPLY", "NO_REPLY"]);
    expect([decoder.completedCalls.length, skipped]).toEqual([4, {}]);
  });

  test.each([true, false])(
    "a call cut inside its credential is counted, with keepsBodies %s",
    (keepsBodies) => {
      const decoder = createTestDecoder(keepsBodies);
      const { client, server } = decoder.openConnection();
      const record = createCallRecord(1, [7], [1, 0, 0, 0, 0, 0]);
      client.sendBytes(record.subarray(0, 30));
      client.skipBytes(record.length - 30);
      server.sendBytes(createReplyRecord(1));
      const { calls, skipped } = decoder.finishCapture();
      expect(calls).toMatchObject(keepsBodies ? [] : [{ procedure: 1, status: "SUCCESS" }]);
      expect(skipped).toEqual({ "calls with bytes missing from the capture": 1 });
    },
  );

  test("a malformed AUTH_SYS credential is counted", () => {
    const decoder = createTestDecoder();
    decoder.openConnection().client.sendBytes(createCallRecord(1, [], [1, 0]));
    const { calls, skipped } = decoder.finishCapture();
    expect(calls).toMatchObject([{ xid: 1, auth: undefined }]);
    expect(skipped).toEqual({ "malformed AUTH_SYS credentials (their calls are printed without auth)": 1 });
  });

  test("other protocols are counted once for each connection, also if they carry RPC bytes", () => {
    const decoder = createTestDecoder();
    const tlsRecord = Buffer.concat([Buffer.from("1603010200", "hex"), Buffer.alloc(512, 7)]);
    decoder
      .openConnection()
      .client.sendBytes(Buffer.concat([Buffer.from("PUT / HTTP/1.1\r\n\r\n"), createCallRecord(1)]));
    decoder.openConnection(false).client.sendBytes(Buffer.alloc(5000));
    decoder.openConnection().client.sendBytes(tlsRecord);
    decoder.openConnection(false).server.sendBytes(tlsRecord);
    decoder.openConnection().client.sendBytes(Buffer.concat([createCallRecord(2, [], [7]), tlsRecord]));
    const { outcomes, skipped } = decoder.finishCapture();
    expect(outcomes).toEqual([[2, "", "NO_REPLY"]]);
    expect(skipped).toEqual({ "TCP connections that are not RPC": 2, "TLS connections": 3 });
  });
});

describe("UDP", () => {
  test.each([true, false])(
    "a call truncated by the snap length is only summarized (bodies: %s)",
    (keepsBodies) => {
      const { sendDatagram, finishCapture } = createTestDecoder(keepsBodies);
      sendDatagram(CLIENT, SERVER, encodeCall(1, LARGE_BODY), 0, 60);
      sendDatagram(SERVER, CLIENT, encodeReply(1, LARGE_BODY), 1000, 60);
      const { calls, skipped } = finishCapture();
      expect(calls.map(({ durationMs }) => durationMs)).toEqual(keepsBodies ? [] : [1]);
      expect(skipped).toMatchObject({ "calls with bytes missing from the capture": 1 });
    },
  );

  test("resends give one call, timed from the first, and a reused xid gives another", () => {
    const { sendDatagram, finishCapture } = createTestDecoder();
    sendDatagram(CLIENT, SERVER, encodeCall(1, [5]), 1e6);
    sendDatagram(CLIENT, SERVER, encodeCall(1, [5]), 2e6);
    sendDatagram(SERVER, CLIENT, encodeReply(1, [6]), 3e6);
    sendDatagram(CLIENT, SERVER, encodeCall(1, [5]), 4e6);
    sendDatagram(SERVER, CLIENT, encodeReply(1, [6]), 5e6);
    for (const timeUs of [6e6, 60e6]) {
      sendDatagram(CLIENT, SERVER, encodeCall(1, [7]), timeUs);
      sendDatagram(SERVER, CLIENT, encodeReply(1, [8]), timeUs + 1000);
    }
    const { calls, skipped } = finishCapture();
    expect(calls.map(({ result, durationMs }) => [result[3], durationMs])).toEqual([
      [6, 2000],
      [8, 1],
      [8, 1],
    ]);
    expect(skipped).toEqual({ "resends of a call": 2, [DUPLICATES]: 1 });
  });

  test("a broadcast takes its first reply, and other datagrams are counted", () => {
    const { sendDatagram, finishCapture } = createTestDecoder();
    sendDatagram(CLIENT, "10.0.0.255:111", encodeCall(1));
    sendDatagram("10.0.0.7:111", CLIENT, encodeReply(1, [7]));
    sendDatagram("10.0.0.8:111", CLIENT, encodeReply(1, [8]));
    sendDatagram(SERVER, "10.0.0.3:801", encodeReply(1));
    sendDatagram(CLIENT, SERVER, encodeWords(1, 0, 2, 100_003, 3, 0, 0, 404, 0, 0));
    const { outcomes, skipped } = finishCapture();
    expect(outcomes).toEqual([[1, "", "00000007"]]);
    expect(skipped).toEqual({
      [DUPLICATES]: 1,
      "replies with no call": 1,
      "UDP datagrams that are not RPC": 1,
    });
  });

  test("calls with no reply expire by capture time and by count", () => {
    const { sendDatagram, completedCalls } = createTestDecoder();
    sendDatagram(CLIENT, SERVER, encodeCall(0), 1e6);
    sendDatagram(CLIENT, SERVER, encodeCall(1), 299e6);
    expect(completedCalls).toEqual([]);
    sendDatagram(CLIENT, SERVER, encodeCall(2), 302e6);
    expect(completedCalls).toMatchObject([{ xid: 0, status: "NO_REPLY" }]);
    for (let xid = 3; xid <= MAX_ENTRY_COUNT + 1; xid++) sendDatagram(CLIENT, SERVER, encodeCall(xid), 302e6);
    expect(completedCalls[1]).toMatchObject({ xid: 1, status: "NO_REPLY" });
  });

  test("each credential flavor gives a call, except GSS privacy and control messages", () => {
    const { sendDatagram, finishCapture } = createTestDecoder();
    const createGssCredential = (procedure, service) => [6, 1, procedure, 77, service, 0];
    const wrapWord = (word) => [8, 77, word, 4, 0xabcd];
    const exchanges = [
      [[1, 9, 1, 0x6100_0000, 1000, 100, 0], [1], [2]],
      [[390_039, 1, 2], [1], [2]],
      [createGssCredential(0, 1), [1], [2]],
      [createGssCredential(0, 2), wrapWord(1), wrapWord(2)],
      [createGssCredential(0, 2), [400, 77], []],
      [createGssCredential(0, 3), [4, 1], [4, 2]],
      [createGssCredential(1, 2), [4, 1], [4, 2]],
    ];
    for (const [xid, [credential, args, result]] of exchanges.entries()) {
      sendDatagram(CLIENT, SERVER, encodeCall(xid, args, credential));
      sendDatagram(SERVER, CLIENT, encodeReply(xid, result));
    }
    const { calls, outcomes, skipped } = finishCapture();
    expect(outcomes).toEqual([0, 1, 2, 3].map((xid) => [xid, "00000001", "00000002"]));
    expect(calls[0].auth).toEqual({ stamp: 9, machinename: "a", uid: 1000, gid: 100, gids: [] });
    expect(skipped).toEqual({
      "calls with a malformed RPCSEC_GSS integrity body": 1,
      "calls encrypted with RPCSEC_GSS privacy (krb5p)": 1,
      "RPCSEC_GSS control messages": 1,
    });
  });
});

describe("ICS", () => {
  const createCallFrame = (xid, flags = 0) =>
    encodeRecord(encodeWords(xid, 0x2000_0001, 1, 1, 0, (flags << 24) | 4, xid));

  test("the token joins calls to replies, and a call channel resynchronizes", () => {
    const decoder = createTestDecoder();
    const [firstReplies, secondReplies] = [1, 2].map((token) => openIcsChannel(decoder, 5, token).server);
    const [firstCalls, secondCalls] = [1, 2].map((token) => openIcsChannel(decoder, 7, token).client);
    firstCalls.sendBytes(createCallFrame(9));
    secondCalls.skipBytes(10);
    secondCalls.sendBytes(
      Buffer.concat([createCallFrame(8).subarray(10), createCallFrame(9), createCallFrame(10, 1)]),
    );
    secondReplies.sendBytes(encodeRecord(encodeWords(9, (1 << 24) | 16, 12, 0, 0, 0)));
    firstReplies.sendBytes(encodeRecord(encodeWords(9, 4, 5)));
    expect(decoder.finishCapture().outcomes).toEqual([
      [9, "00000009", "00000005"],
      [9, "00000009", "BUSY"],
      [10, "0000000a", "NO_REPLY"],
    ]);
  });

  test.each([true, false])("calls with metadata are found after a gap (keepsBodies: %s)", (keepsBodies) => {
    const metadata = [1, 0, 16_000, ...Array(4000).fill(0x7878_7878)];
    const createFrame = (xid, flags, credential) =>
      encodeRecord(
        encodeWords(
          xid,
          0x2000_0001,
          1,
          1,
          0,
          (flags << 24) | 4,
          4 * metadata.length,
          ...credential,
          ...metadata,
          xid,
        ),
      );
    const decoder = createTestDecoder(keepsBodies);
    openIcsChannel(decoder, 5, 1);
    const { client } = openIcsChannel(decoder, 7, 1);
    client.skipBytes(10);
    const frames = [
      createFrame(1, 8, []).subarray(10),
      createFrame(2, 8, []),
      createFrame(3, 12, [0, 0, 7, 8, 0]),
    ];
    sendSegments(client, Buffer.concat(frames), 1001);
    const { calls } = decoder.finishCapture();
    expect(calls.map(({ xid, auth }) => [xid, auth?.uid])).toEqual([
      [2, undefined],
      [3, 7],
    ]);
    if (keepsBodies) expect(calls.map(({ args }) => args.toHex())).toEqual(["00000002", "00000003"]);
  });

  test("a session that began before the capture is counted", () => {
    const decoder = createTestDecoder();
    decoder.openConnection(false).client.sendBytes(createCallFrame(1));
    openIcsChannel(decoder, 8, 1).client.sendBytes(createCallFrame(2));
    const { calls, skipped } = decoder.finishCapture();
    expect(calls).toEqual([]);
    expect(skipped).toEqual({
      "ICS connections whose handshake is not in the capture": 1,
      "ICS calls whose reply channel's handshake is not in the capture": 1,
    });
  });
});
