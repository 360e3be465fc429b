/** Checks the ics-rpc column of "What a call gets" in docs/deploying.md. */
import { describe, expect, test, vi } from "vitest";
import { expectRpcError, startNode } from "../../testing/nodes.ts";
import { PROBE_V1 } from "../../testing/probe.gen.ts";
import { createCredentials } from "./tls/testing/credentials.ts";

/** Starts a server that has answered one `WORK`, and has one `COMMIT` running if `isBusy`, and then its successor. */
async function startServers(scheme: string, { isBusy = true, drainMs = 20_000 } = {}) {
  const options = { reusePort: true, tls: scheme === "tls" ? createCredentials() : undefined };
  const previous = await startNode({ ...options, listen: [`${scheme}://`], limits: { drainMs } });
  const { promise: result, resolve: finishCall } = Promise.withResolvers<number>();
  const started = Promise.withResolvers<void>();
  previous.serve(PROBE_V1, {
    WORK: () => 1,
    COMMIT() {
      started.resolve();
      return result;
    },
  });
  const probe = (await startNode({ tls: options.tls })).client(PROBE_V1, previous.addresses[0]);
  await probe.WORK(0);
  const runningCall = isBusy ? probe.COMMIT(0) : Promise.resolve(0);
  if (isBusy) await started.promise;
  const startNext = async () =>
    (await startNode({ ...options, listen: previous.addresses })).serve(PROBE_V1, { WORK: () => 2 });
  return { previous, probe, runningCall, finishCall, startNext };
}

describe.runIf(process.platform === "linux")("a takeover with reusePort", () => {
  test.each(["tcp", "tls"])("an idle %s:// client reconnects without an error", async (scheme) => {
    const { previous, probe, startNext } = await startServers(scheme, { isBusy: false });
    await startNext();
    await previous.close();
    expect(await probe.WORK(0)).toBe(2);
  });

  test.each(["tcp", "udp"])("a %s:// call after the grace period gets no reply", async (scheme) => {
    const { previous, probe, runningCall, finishCall } = await startServers(scheme);
    const closed = previous.close();
    const error = await vi.waitFor(() => expectRpcError(probe.WORK(0, { timeoutMs: 500 })), {
      timeout: 10_000,
    });
    const lateError = expectRpcError(probe.WORK(0));
    finishCall(7);
    expect([error.code, await runningCall, (await lateError).code]).toEqual(["TIMEOUT", 7, "NODE_DOWN"]);
    await closed;
  });

  test("a call that outlasts limits.drainMs gets NODE_DOWN", async () => {
    const { previous, runningCall } = await startServers("tcp", { drainMs: 50 });
    const [error] = await Promise.all([expectRpcError(runningCall), previous.close()]);
    expect(error).toMatchObject({ code: "NODE_DOWN", mayHaveRun: true });
  });
});
