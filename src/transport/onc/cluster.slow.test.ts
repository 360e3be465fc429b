import { expect, test } from "vitest";
import { startPair } from "../../testing/nodes.ts";
import { PROBE_V1 } from "../../testing/probe.gen.ts";
import { startRole } from "./testing/processes.ts";
import { getPort, TCP, UDP } from "./testing/wire.ts";

test.each([UDP, TCP])(
  "cluster workers have separate UDP listeners and client sockets to $listen, and share a TCP listener",
  async (options) => {
    const { app, address } = await startPair({ WORK: (_n, { peer }) => getPort(peer.address) }, options);
    const [one, other] = await startRole("cluster", address).readOutput();
    expect(one.port).not.toBe(other.port);
    for (const { id, addresses } of [one, other])
      expect(await app.client(PROBE_V1, addresses[0]).WORK(0)).toBe(id);
    expect(one.addresses[1]).toBe(other.addresses[1]);
    expect([1, 2]).toContain(await app.client(PROBE_V1, one.addresses[1]).WORK(0));
  },
);
