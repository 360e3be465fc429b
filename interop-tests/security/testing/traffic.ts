/** The node of the rotation tests. It is also a module for `icsctl serve`. */
import type { Node } from "../../../src/index.ts";
import { PROBE_V1 } from "../../../src/testing/probe.gen.ts";

const RECONNECT_COUNT = 5;

/**
 * Serves `PROBE_V1`. `WORK(1)` starts continuous calls to the other members, and `WORK(0)` stops them. `GREET` waits
 * for several new connections to each member, and returns the totals as JSON.
 */
export default function serveTraffic(node: Node): void {
  const peers = (node.view?.members ?? []).filter(({ id }) => id !== node.id);
  const connectionCounts = new Map(peers.map(({ address }) => [address, 0]));
  const failures: string[] = [];
  let callCount = 0;
  let priority = 0;
  let isRunning = false;
  let loops: Promise<void>[] = [];
  let progress = Promise.withResolvers<void>();

  async function callContinuously(target: string | number): Promise<void> {
    const probe = node.client(PROBE_V1, target);
    while (isRunning && failures.length === 0) {
      await probe.ADD(2, 3, { priority }).then(
        (sum) => (sum === 5 ? callCount++ : failures.push(`the sum is ${sum}`)),
        (error) => failures.push(error.message),
      );
      if (typeof target === "string")
        node.ics.client.remotes.findRemote(target, PROBE_V1)?.link.closeIdle?.("the test reconnects");
      progress.resolve();
      progress = Promise.withResolvers();
    }
  }

  node.on("up", ({ peer }) => {
    const count = connectionCounts.get(peer.address);
    if (count !== undefined) connectionCounts.set(peer.address, count + 1);
  });
  node.on("fault", ({ subject, error }) => isRunning && failures.push(`${subject}: ${error}`));
  node.serve(PROBE_V1, {
    ADD: (a, b) => a + b,
    WORK: async (shouldRun) => {
      isRunning = shouldRun === 1;
      await Promise.all(loops);
      // A call to a number uses one long-lived session. A call to an address opens a new session each time.
      loops = peers.flatMap(({ id, address }) => [id, id, address].map(callContinuously));
      return 0;
    },
    GREET: async () => {
      // Each priority has its own channel, so the long-lived sessions open connections with the new credentials too.
      priority = Math.min(priority + 1, 4);
      const initialCounts = [...connectionCounts.values()];
      const isPending = (count: number, index: number) => count < initialCounts[index] + RECONNECT_COUNT;
      while (failures.length === 0 && connectionCounts.values().some(isPending)) await progress.promise;
      return JSON.stringify({ callCount, failures });
    },
  });
}
