import { expect, test } from "vitest";
import { runIcsctl, startIcsctl } from "../../src/cli/testing/icsctl.ts";
import { createRange, expectRpcError, waitForAbort, waitForEvent } from "../../src/testing/nodes.ts";
import { PROBE_V1, SIDE_V2 } from "../../src/testing/probe.gen.ts";
import { ETCD, startFilteringProxy } from "../testing/etcd.ts";
import { describeWith } from "../testing/peers.ts";
import { formatMemberIds, setUpCluster, waitForAgreement } from "./testing/cluster.ts";

describeWith(ETCD, "membership through etcd", () => {
  const fixture = setUpCluster();
  const { joinCluster } = fixture;

  test("32 nodes see the same views in the same order, and a broadcast reaches all", async () => {
    const ids = createRange(32);
    const nodes = await Promise.all(ids.map((id) => joinCluster(id)));
    await waitForAgreement(nodes, ids);
    const longest = nodes.map(({ views }) => views).sort((one, other) => other.length - one.length)[0];
    expect(longest).toHaveLength(32);
    for (const { views } of nodes) expect(views).toEqual(longest.slice(-views.length));
    const outcomes = await Promise.all(nodes.map((node) => node.broadcast(PROBE_V1).WORK(0)));
    expect(outcomes).toEqual(ids.map(() => ids.map((id) => ({ target: id, ok: true, result: id }))));
  });

  test("a node that cannot renew its lease stops serving before its removal from the view, and rejoins with a new incarnation", async () => {
    const filter = await startFilteringProxy(fixture.etcd.port);
    const [one, two] = [
      await joinCluster(1),
      await joinCluster(2, { endpoints: [filter.url], leaseMs: 2000 }),
    ];
    const started = Promise.withResolvers<AbortSignal>();
    two
      .on("fault", () => {})
      .serve(SIDE_V2, {
        WORK: (_n, { signal }) => {
          started.resolve(signal);
          return waitForAbort(signal).then(() => 0);
        },
      });
    await waitForAgreement([one, two], [1, 2]);
    const before = two.ics.incarnation;
    const running = expectRpcError(one.client(SIDE_V2, 2).WORK(0));
    filter.blockRequests(/./);
    await waitForEvent(two, "expelled");
    expect([two.view, two.members, formatMemberIds(one.view)]).toEqual([undefined, [], "1,2"]);
    expect((await waitForAbort(await started.promise)).code).toBe("NODE_DOWN");
    expect(await running).toMatchObject({ code: "NODE_DOWN", mayHaveRun: true });
    const byAddress = one.client(PROBE_V1, two.addresses[0]);
    expect((await expectRpcError(byAddress.WORK(0))).message).toContain("the server has lost its membership");
    await waitForAgreement([one], [1]);
    filter.blockRequests();
    await waitForAgreement([one, two], [1, 2]);
    expect(one.view?.members[1].incarnation).not.toBe(before);
    expect([await one.client(PROBE_V1, 2).WORK(0), await two.client(PROBE_V1, 2).WORK(0)]).toEqual([2, 2]);
  });

  test("a restart of etcd within the lease does not change the view", async () => {
    const one = await joinCluster(1, { leaseMs: 30_000 });
    await fixture.etcd.stop();
    expect(await one.client(PROBE_V1, 1).WORK(0)).toBe(1);
    await fixture.etcd.start();
    await waitForAgreement([one, await joinCluster(2)], [1, 2]);
    expect(one.views.map(formatMemberIds)).toEqual(["1", "1,2"]);
  });

  test("icsctl nodes prints the view, and icsctl gateway balances ONC RPC calls across the members", async () => {
    const [one, two] = [await joinCluster(1), await joinCluster(2)];
    await waitForAgreement([one, two], [1, 2]);
    const flags = ["--etcd", fixture.etcd.url, "--cluster", fixture.cluster];
    expect(JSON.parse((await runIcsctl(["nodes", one.addresses[0], "--json"])).stdout)).toMatchObject({
      ...one.view,
    });
    const { stdout } = await runIcsctl(["nodes", ...flags]);
    expect(stdout).toMatch(
      new RegExp(`^view \\d+\\n.*\\n +1 +${one.addresses[0]} +${one.ics.incarnation} +up\\n +2 `),
    );
    const gateway = startIcsctl(["gateway", "--listen", "tcp://", "--to", "members", ...flags]);
    const legacy = one.client(PROBE_V1, await gateway.nextLine());
    const respondingIds = new Set<number>();
    while (respondingIds.size < 2) respondingIds.add(await legacy.WORK(0));
    await two.close();
    expect([await legacy.WORK(0), await legacy.WORK(0)]).toEqual([1, 1]);
  });
});
