import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, beforeEach, expect, test, vi } from "vitest";
import type { Node, View } from "../../src/index.ts";
import { createRange, startNode, waitForEvent } from "../../src/testing/nodes.ts";
import { PROBE_V1 } from "../../src/testing/probe.gen.ts";
import { ETCD, FAST_START, startEtcd, startFilteringProxy } from "../testing/etcd.ts";
import { describeWith } from "../testing/peers.ts";
import { encodeBase64 } from "./testing/cluster.ts";

describeWith(ETCD, "a view that differs from etcd's keys", () => {
  let etcd: Awaited<ReturnType<typeof startEtcd>>;
  let cluster: string;
  let histories: View[][];
  beforeAll(async () => {
    etcd = await startEtcd(FAST_START);
  });
  afterAll(() => etcd.remove());
  beforeEach(() => {
    cluster = randomUUID();
    histories = [];
  });

  const getKey = (name: string) => encodeBase64(`ics/${cluster}/${name}`);

  async function joinCluster(id: number | undefined, url = etcd.url, leaseMs = 3000) {
    const node = await startNode({ id, etcd: { endpoints: [url], cluster, leaseMs } });
    const views = [node.view as View];
    histories.push(views);
    node.on("view", (view) => views.push(view)).on("fault", () => {});
    node.serve(PROBE_V1, { WORK: () => id ?? -1 });
    return node;
  }

  /**
   * Waits until `nodes` share a view of `ids`. Asserts that view numbers strictly increase, and that each number
   * has the same members on every node.
   */
  async function waitForAgreement(nodes: Node[], ids: number[], minViewNumber = 0) {
    await vi.waitFor(() => {
      expect(nodes[0].view?.members.map(({ id }) => id)).toEqual(ids);
      expect(nodes[0].view?.number).toBeGreaterThanOrEqual(minViewNumber);
      for (const { view } of nodes) expect(view).toEqual(nodes[0].view);
    }, 10_000);
    const viewsByNumber = new Map(histories.flat().map((view) => [view.number, view]));
    for (const views of histories) {
      const numbers = views.map(({ number }) => number);
      expect(numbers).toEqual([...new Set(numbers)].sort((one, other) => one - other));
      expect(views).toEqual(numbers.map((number) => viewsByNumber.get(number)));
    }
  }

  test("after each restore from a backup, all nodes converge and view numbers keep increasing", async () => {
    const nodes = [await joinCluster(1), await joinCluster(undefined)];
    await etcd.saveBackup();
    nodes.push(await joinCluster(2));
    for (const _ of createRange(2)) {
      await waitForAgreement(nodes, [1, 2]);
      const { number } = nodes[0].view as View;
      await etcd.restoreBackup();
      await waitForAgreement(nodes, [1, 2], number + 1);
    }
    await waitForAgreement([...nodes, await joinCluster(3)], [1, 2, 3]);
    expect(await nodes[0].client(PROBE_V1, 2).WORK(0)).toBe(2);
  });

  test("a restore is detected even if etcd's revision again exceeds the node's", async () => {
    const filter = await startFilteringProxy(etcd.port);
    const one = await joinCluster(1, filter.url);
    await etcd.saveBackup();
    const two = await joinCluster(2);
    await waitForAgreement([one, two], [1, 2]);
    filter.blockRequests(/watch|range/);
    await two.close();
    await etcd.restoreBackup();
    for (const _ of createRange(5)) await etcd.post("kv/put", { key: getKey("other") });
    filter.blockRequests();
    await waitForAgreement([one], [1]);
  });

  test("a delete at the compacted revision is not lost", async () => {
    const filter = await startFilteringProxy(etcd.port);
    const [one, two] = [await joinCluster(1, filter.url), await joinCluster(2)];
    await waitForAgreement([one, two], [1, 2]);
    filter.blockRequests(/watch|range/);
    await two.close();
    const { header } = await etcd.post("kv/range", { key: "AA==" });
    await etcd.post("kv/compaction", { revision: header.revision, physical: true });
    const three = await joinCluster(3);
    filter.blockRequests();
    await waitForAgreement([one, three], [1, 3]);
  });

  test("a node whose watches all fail still converges on the member keys", async () => {
    const filter = await startFilteringProxy(etcd.port);
    filter.blockRequests(/watch/);
    await waitForAgreement([await joinCluster(1, filter.url, 2000), await joinCluster(2)], [1, 2]);
  });

  test.each([
    ["another value", () => "{}"],
    ["the same value and no lease", (record: object) => JSON.stringify(record)],
  ])("a member whose key is overwritten with %s rejoins", async (_name, createValue) => {
    const [one, two] = [await joinCluster(1), await joinCluster(2)];
    const expelled = waitForEvent(one, "expelled");
    const value = encodeBase64(createValue((one.view as View).members[0]));
    await etcd.post("kv/put", { key: getKey("nodes/1"), value });
    await expelled;
    await waitForAgreement([one, two], [1, 2]);
    await one.close();
    await waitForAgreement([two], [2]);
  });

  test("view numbers keep increasing when the offset key is deleted", async () => {
    await etcd.post("kv/put", { key: getKey("nodes.offset"), value: encodeBase64("5000") });
    const nodes = [await joinCluster(1), await joinCluster(2)];
    const { number } = nodes[1].view as View;
    expect(number).toBeGreaterThan(5000);
    await etcd.post("kv/deleterange", { key: getKey("nodes.offset") });
    await waitForAgreement(nodes, [1, 2], number + 1);
  });

  test("an outage of 80% of the lease does not expel the member", async () => {
    const filter = await startFilteringProxy(etcd.port);
    const one = await joinCluster(1, filter.url, 4000);
    // The worst case is an outage that starts just before a lease renewal. Renewals are 200 ms apart.
    await sleep(780);
    filter.blockRequests(/./);
    await sleep(3200);
    filter.blockRequests();
    await waitForAgreement([one, await joinCluster(2)], [1, 2]);
    const [firstMember] = histories[0][0].members;
    expect(histories[0].map(({ members }) => members[0])).toEqual([firstMember, firstMember]);
  });
});
