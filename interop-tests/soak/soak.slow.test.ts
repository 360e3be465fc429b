import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { startPeerProcess } from "./testing/processes.ts";

const IS_FULL_RUN = import.meta.env.MODE === "soak";
const [CALL_COUNT, ROUND_COUNT] = IS_FULL_RUN ? [10_000_000, 10] : [120_000, 2];
const MiB = 2 ** 20;
/** Allows for growth of JIT-compiled code. In a full run, this is less than 0.25 bytes per call. */
const HEAP_TOLERANCE_BYTES = 2 * MiB;
/** Buffer pools are bounded, but their occupancy depends on the last burst of calls. */
const BUFFER_TOLERANCE_BYTES = 8 * MiB;
/** Deadline timers remain scheduled for some time after the last call. */
const TIMER_COUNT_TOLERANCE = 2;
/** The wait for the handlers and connections of the last short-lived clients to end. */
const SETTLE_MS = 600;

test(
  `${CALL_COUNT} mixed calls with connection churn leak no memory, sockets or timers`,
  async () => {
    const server = await startPeerProcess("server");
    const gateway = await startPeerProcess("gateway", server.addresses[0]);
    const client = await startPeerProcess("client", ...server.addresses, ...gateway.addresses);
    const peers = [server, gateway, client];
    const runRound = async () => {
      const outcomes = await client.runCalls(CALL_COUNT / ROUND_COUNT);
      await sleep(SETTLE_MS);
      const samples = await Promise.all(peers.map((peer) => peer.measureUsage()));
      if (IS_FULL_RUN)
        console.log(
          JSON.stringify(outcomes),
          ...samples.map((each, index) => `\n${peers[index].role} ${JSON.stringify(each)}`),
        );
      return { outcomes, samples };
    };

    const baseline = await runRound();
    let latest = baseline;
    for (let count = 1; count < ROUND_COUNT; count++) latest = await runRound();

    expect(latest.outcomes.callCount).toBe(CALL_COUNT);
    expect(Object.values(latest.outcomes)).not.toContain(0);
    for (const [index, peer] of peers.entries()) {
      const { heap, buffers, sockets, timers } = baseline.samples[index];
      await expect
        .poll(peer.measureUsage, {
          timeout: 10_000,
          message: `baseline resource usage of the ${peer.role}: ${JSON.stringify(baseline.samples[index])}`,
        })
        .toSatisfy(
          (now) =>
            now.heap < heap + HEAP_TOLERANCE_BYTES &&
            now.buffers < buffers + BUFFER_TOLERANCE_BYTES &&
            now.sockets <= sockets &&
            now.timers <= timers + TIMER_COUNT_TOLERANCE,
        );
    }
  },
  IS_FULL_RUN ? 3_600_000 : 120_000,
);
