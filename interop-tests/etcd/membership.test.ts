import { expect, test } from "vitest";
import { createNode } from "../../src/index.ts";
import { expectRpcError, waitForEvent } from "../../src/testing/nodes.ts";
import { PROBE_V1, SIDE_V2 } from "../../src/testing/probe.gen.ts";
import { ETCD, startFilteringProxy } from "../testing/etcd.ts";
import { describeWith } from "../testing/peers.ts";
import { encodeBase64, formatMemberIds, setUpCluster, waitForAgreement } from "./testing/cluster.ts";

describeWith(ETCD, "membership through etcd", () => {
  const fixture = setUpCluster();
  const { joinCluster } = fixture;

  test("a node that closes finishes its calls, then leaves, and its node ID can be reused", async () => {
    const [one, two] = [await joinCluster(1), await joinCluster(2)];
    const [started, gate] = [Promise.withResolvers(), Promise.withResolvers<number>()];
    two.serve(SIDE_V2, {
      WORK: () => {
        started.resolve();
        return gate.promise;
      },
    });
    await waitForAgreement([one, two], [1, 2]);
    const call = one.client(SIDE_V2, 2).WORK(0);
    await started.promise;
    const closed = two.close();
    setImmediate(gate.resolve, 7);
    expect(await call).toBe(7);
    await closed;
    await waitForAgreement([one], [1]);
    expect((await expectRpcError(one.client(PROBE_V1, 2).WORK(0))).code).toBe("NODE_DOWN");
    await waitForAgreement([one, await joinCluster(2)], [1, 2]);
    expect(await one.client(PROBE_V1, 2).WORK(0)).toBe(2);
  });

  test("a duplicate node ID is rejected, and the existing member is unaffected", async () => {
    const one = await joinCluster(1);
    await expect(joinCluster(1)).rejects.toThrow("node 1 is already a member");
    expect((await joinCluster(undefined)).view?.members).toEqual(one.view?.members);
    expect(one.views).toHaveLength(1);
  });

  test("an interrupted watch misses no view, and after a compaction resumes at a view that all members have", async () => {
    const filter = await startFilteringProxy(fixture.etcd.port);
    const [one, two] = [await joinCluster(1), await joinCluster(2, { endpoints: [filter.url] })];
    filter.blockRequests(/watch/);
    await (await joinCluster(3)).close();
    await joinCluster(4);
    filter.blockRequests();
    await waitForAgreement([one, two], [1, 2, 4]);
    expect(two.views).toEqual(one.views.slice(1));

    filter.blockRequests(/watch/);
    await (await joinCluster(5)).close();
    await joinCluster(6);
    const { header } = await fixture.etcd.post("kv/put", { key: encodeBase64("other") });
    await fixture.etcd.post("kv/compaction", { revision: header.revision });
    filter.blockRequests();
    await waitForAgreement([one, two], [1, 2, 4, 6]);
    expect(one.views).toEqual(expect.arrayContaining(two.views));
    expect(await two.client(PROBE_V1, 6).WORK(0)).toBe(6);
  });

  test("a node whose key is deleted is expelled immediately, and an invalid member key is ignored", async () => {
    const one = await joinCluster(1);
    const [fault, expelled] = [waitForEvent(one, "fault"), waitForEvent(one, "expelled")];
    await fixture.etcd.post("kv/put", {
      key: encodeBase64(`ics/${fixture.cluster}/nodes/9`),
      value: encodeBase64("{}"),
    });
    expect((await fault).error).toContain("invalid member key");
    await fixture.etcd.post("kv/deleterange", { key: encodeBase64(`ics/${fixture.cluster}/nodes/1`) });
    expect((await expelled).reason).toContain("does not contain node");
    await waitForAgreement([one], [1]);
  });

  test("a watch-only node fails over to the next endpoint", async () => {
    const filter = await startFilteringProxy(fixture.etcd.port);
    const watcher = await joinCluster(undefined, { endpoints: [filter.url, fixture.etcd.url] });
    filter.blockRequests(/./);
    await waitForAgreement([watcher, await joinCluster(1)], [1]);
    expect(await watcher.client(PROBE_V1, "members").WORK(0)).toBe(1);
  });

  test("an unreachable endpoint is skipped, and errors name the invalid option", async () => {
    const unreachable = await startFilteringProxy(fixture.etcd.port);
    unreachable.blockRequests(/./);
    expect(
      formatMemberIds((await joinCluster(1, { endpoints: [unreachable.url, fixture.etcd.url] })).view),
    ).toBe("1");
    await expect(joinCluster(2, { endpoints: [unreachable.url] })).rejects.toThrow(
      `no etcd endpoint responded (${unreachable.url}: `,
    );
    await expect(joinCluster(2, { leaseMs: 1999 })).rejects.toThrow("leaseMs must be from 2000");
    await expect(joinCluster(2, { leaseMs: 86_400_001 })).rejects.toThrow("to 86400000");
    expect(
      formatMemberIds((await joinCluster(2, { leaseMs: 86_400_000, cluster: "c".repeat(128) })).view),
    ).toBe("2");
    await expect(joinCluster(2, { cluster: "c".repeat(129) })).rejects.toThrow("etcd.cluster must have");
    const nodeWithoutListener = createNode({ id: 2, listen: [], etcd: { endpoints: [fixture.etcd.url] } });
    await expect(nodeWithoutListener).rejects.toThrow("a member requires an ics:// address");
  });
});
