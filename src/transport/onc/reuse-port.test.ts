import { randomUUID } from "node:crypto";
import { expect, test } from "vitest";
import { createNode } from "../../index.ts";
import { startNode, waitUntil } from "../../testing/nodes.ts";
import { PROBE_V1 } from "../../testing/probe.gen.ts";

const isLinux = process.platform === "linux";

test.runIf(isLinux).each(["tcp", "udp"])("%s:// shares a port only with reusePort", async (scheme) => {
  const previous = await startNode({ listen: [`${scheme}://`], reusePort: true });
  const listen = previous.addresses;
  await expect(createNode({ listen })).rejects.toMatchObject({ code: "EADDRINUSE" });
  const next = await startNode({ listen, reusePort: true });
  next.serve(PROBE_V1, { WORK: () => 2 });
  await previous.close();
  expect(await (await startNode()).client(PROBE_V1, listen[0]).WORK(0)).toBe(2);
});

test.runIf(isLinux)(
  "a closing node releases a shared UDP port while it still drains a TCP call",
  async () => {
    const previous = await startNode({
      listen: ["udp://", `unix://@${randomUUID()}`],
      reusePort: true,
      limits: { drainMs: 10_000 },
    });
    const { promise: result, resolve: finishCall } = Promise.withResolvers<number>();
    previous.serve(PROBE_V1, { WORK: () => 1, READ: () => result });
    const [udp, stream] = previous.addresses;
    (await startNode({ listen: [udp], reusePort: true })).serve(PROBE_V1, { WORK: () => 2 });
    const slowCall = (await startNode()).client(PROBE_V1, stream).READ(0);
    await waitUntil(() => previous.stats().server.rpcsReceived === 1);
    const closed = previous.close();
    // Each node has its own source port, by which the kernel selects the socket.
    const apps = await Promise.all(Array.from({ length: 16 }, () => startNode({ reservedPort: false })));
    await Promise.all(apps.map((app) => app.client(PROBE_V1, udp).WORK(0)));
    const results = await Promise.all(apps.map((app) => app.client(PROBE_V1, udp).WORK(0)));
    finishCall(7);
    expect([new Set(results), await slowCall]).toEqual([new Set([2]), 7]);
    await closed;
  },
);

test.each([
  [{ listen: ["ics://"], reusePort: true }, "'reusePort' requires a tcp://, tls:// or udp:// address"],
  [{ listen: ["tcp://"], reusePort: "no" }, "'reusePort' must be a boolean"],
  [{ listen: ["fd://three"] }, "expected a file descriptor number"],
  [{ listen: ["fd://99999"] }, "expected file descriptor 99999 to be an inherited, listening"],
])("createNode rejects %j", async (options, message) => {
  await expect(createNode(options as never)).rejects.toThrow(message);
});

test("fd:// is not a target", async () => {
  const app = await startNode();
  expect(() => app.client(PROBE_V1, "fd://3")).toThrow("fd:// is only a listen address");
});
