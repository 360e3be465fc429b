/** The equivalents of `client.c` and `server.c`, on icsgen's stubs. */
import {
  icscli_handle_get,
  icscli_handle_release,
  icscli_send,
  icscli_wait,
} from "../../../src/ics/index.ts";
import { startNode } from "../../../src/testing/nodes.ts";
import { Reader, Writer } from "../../../xdr/index.ts";
import { LEGACY_V2, LEGACY_V3, xdr_blob } from "../legacy.gen.ts";

function truncateBytes(text: string, maxBytes: number): string {
  const writer = new Writer();
  writer.string(text);
  const length = Math.min(writer.view.getUint32(0), maxBytes);
  const bytes = xdr_blob.encode(writer.bytes.subarray(4, 4 + length));
  const reader = new Reader();
  reader.open(bytes, new DataView(bytes.buffer), 0, bytes.length, false);
  return reader.string();
}

/** `overrides` replaces handlers of `LEGACY_V2`. */
export async function startServer(overrides = {}) {
  const node = await startNode({ listen: ["tcp://127.0.0.1:0", "udp://127.0.0.1:0"] });
  const counters = { notes: 0, misplaced: 0 };
  node.on("fault", () => {});
  node.serve(LEGACY_V3, { PING: () => {} });
  node.serve(LEGACY_V2, {
    // In C, the negation of INT_MIN wraps.
    NEGATE: (n) => -n | 0,
    // The C server formats into a buffer of 256 bytes.
    LABEL: (name, small, large) => truncateBytes(`${name}/${small}/${large}`, 255),
    REVERSE: (bytes) => bytes.toReversed(),
    WHOAMI: (context) => {
      if (!context.auth) return context.refuseAuth();
      const { machinename, uid, gid, gids } = context.auth;
      return { machine: machinename, uid, gid, gids: [...gids] };
    },
    NOTE: (n) => {
      if (n !== counters.notes++) counters.misplaced++;
    },
    TALLY: () => counters,
    FAIL: () => {
      throw new Error("planned failure");
    },
    ...overrides,
  });
  const [tcp, udp] = node.addresses;
  return { tcp, udp };
}

export async function runClient(address: string): Promise<Record<string, string>> {
  const node = await startNode();
  const legacy = node.client(LEGACY_V2, address);
  const { program, procedures } = LEGACY_V2;

  async function callWithoutStub(procedure: number, service = {}, body = new Uint8Array()) {
    const handle = icscli_handle_get(node.ics, address, { ...LEGACY_V2, ...service }, procedure);
    handle.args.append(body);
    icscli_send(handle);
    const status = await icscli_wait(handle);
    const { low, high, authStatus } = handle.error ?? {};
    icscli_handle_release(handle);
    return [status, low, high, authStatus].filter((each) => each !== undefined).join(" ");
  }

  async function callReverse(length: number) {
    const sent = new Uint8Array(length).map((_, i) => i % 251);
    const received = await legacy.REVERSE(sent);
    return `${received.filter((byte, i) => byte === sent[length - 1 - i]).length} of ${received.length} bytes match`;
  }

  async function callWhoAmI() {
    const identity = await legacy.WHOAMI({
      auth: { machinename: "box", uid: 1000, gid: 100, gids: [4, 27] },
    });
    return [identity.machine, identity.uid, identity.gid, ...identity.gids].join(" ");
  }

  async function sendBatch() {
    for (let n = 0; n < 30_000; n++) await legacy.NOTE.message(n);
    const { notes, misplaced } = await legacy.TALLY();
    return `${notes} notes, ${misplaced} misplaced`;
  }

  return {
    "procedure 0": await callWithoutStub(0),
    "small call": String(await legacy.NEGATE(42)),
    "several arguments": await legacy.LABEL("disk", -7, 9007199254740993n),
    "odd length": await callReverse(8001),
    "second version": await callWithoutStub(LEGACY_V3.procedures.PING.number, LEGACY_V3),
    "unknown program": await callWithoutStub(0, { program: program + 1 }),
    "unknown version": await callWithoutStub(0, { version: 4 }),
    "unknown procedure": await callWithoutStub(99),
    "truncated string": await callWithoutStub(procedures.LABEL.number, {}, Buffer.from("000186a0", "hex")),
    "failing handler": await callWithoutStub(procedures.FAIL.number),
    "no credential": await callWithoutStub(procedures.WHOAMI.number),
    credential: await callWhoAmI(),
    ...(address.startsWith("tcp:") && { "1 MiB": await callReverse(2 ** 20), batch: await sendBatch() }),
  };
}
