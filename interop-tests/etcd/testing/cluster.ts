import { randomUUID } from "node:crypto";
import { beforeAll, beforeEach } from "vitest";
import type { EtcdOptions, Node, View } from "../../../src/index.ts";
import { startNode, waitUntil } from "../../../src/testing/nodes.ts";
import { PROBE_V1 } from "../../../src/testing/probe.gen.ts";
import { FAST_START, startEtcd } from "../../testing/etcd.ts";

export const encodeBase64 = (text: string) => Buffer.from(text).toString("base64");

export const formatMemberIds = (view?: View) => view?.members.map(({ id }) => id).join();

/** Resolves when all `nodes` have the same view number, with exactly the members `ids`. */
export const waitForAgreement = (nodes: Node[], ids: number[]) =>
  waitUntil(() =>
    nodes.every(({ view }) => formatMemberIds(view) === ids.join() && view?.number === nodes[0].view?.number),
  );

/** Runs one etcd for the enclosing `describe`, and generates a new cluster name for each test. */
export function setUpCluster() {
  const fixture = { etcd: undefined as Awaited<ReturnType<typeof startEtcd>>, cluster: "", joinCluster };
  beforeAll(async () => {
    fixture.etcd = await startEtcd(FAST_START);
    return fixture.etcd.remove;
  });
  beforeEach(() => {
    fixture.cluster = randomUUID();
  });

  /** Starts a node whose `WORK` returns `id`, and whose `views` property collects its views. */
  async function joinCluster(id: number | undefined, options: Partial<EtcdOptions> = {}) {
    const { etcd, cluster } = fixture;
    const node = await startNode({ id, etcd: { endpoints: [etcd.url], cluster, ...options } });
    const views = [node.view as View];
    node.on("view", (view) => views.push(view));
    node.serve(PROBE_V1, { WORK: () => id ?? -1 });
    return Object.assign(node, { views });
  }

  return fixture;
}
