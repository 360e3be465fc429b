import { afterAll, beforeAll, expect, test, vi } from "vitest";
import { expectRpcError, startNode, startPair } from "../../src/testing/nodes.ts";
import { PROBE_V1 } from "../../src/testing/probe.gen.ts";
import { TCP } from "../../src/transport/onc/testing/wire.ts";
import { KDC, type Kdc, SERVICE, startKdc } from "../testing/kdc.ts";
import { describeWith } from "../testing/peers.ts";

vi.setConfig({ testTimeout: 20_000 });

/** Returns the result of a callback to a node with `appOptions`, and whether its handler ran. */
async function sendCallback(serverOptions, appOptions, clientOptions) {
  const { promise, resolve } = Promise.withResolvers();
  const { server, address } = await startPair(
    { TOUCH: ({ connection }) => resolve(connection) },
    { ...TCP, ...serverOptions },
  );
  const app = await startNode(appOptions);
  const WORK = vi.fn((n) => n);
  app.serve(PROBE_V1, { WORK });
  const client = app.client(PROBE_V1, address, clientOptions);
  await client.TOUCH();
  return { client, handler: WORK, result: server.client(PROBE_V1, await promise).WORK(7) };
}

describeWith(KDC, "callbacks and Kerberos", () => {
  let kdc: Kdc;
  beforeAll(async () => {
    kdc = await startKdc();
  });
  afterAll(() => kdc.stop());

  test("a node's gss.minProtection applies to the callbacks that it receives", async () => {
    const { handler, result } = await sendCallback(
      {},
      { gss: { service: SERVICE } },
      { callbacks: [PROBE_V1] },
    );
    expect(await expectRpcError(result)).toMatchObject({ code: "AUTH_ERROR", authStatus: 5 });
    expect(handler).not.toHaveBeenCalled();
  });

  test('minProtection "none" admits callbacks', async () => {
    const gss = { service: SERVICE, minProtection: "none" };
    expect(await (await sendCallback({}, { gss }, { callbacks: [PROBE_V1] })).result).toBe(7);
  });

  test("a client with auth.gss rejects a callback, and keeps its connection", async () => {
    const gss = { service: SERVICE };
    const { client, handler, result } = await sendCallback({ gss }, {}, { auth: { gss } });
    expect((await expectRpcError(result)).code).toBe("PROG_UNAVAIL");
    expect(handler).not.toHaveBeenCalled();
    expect(await client.ADD(1, 2)).toBe(3);
  });
});
