import type {
  CallStats,
  ChannelStats,
  OperationStats,
  PeerStats,
  TrafficStats,
  UsageStats,
  Stats as WireStats,
} from "../inspection/inspection.gen.ts";
import { getMonotonicMs } from "../util/clock.ts";
import type { Remote } from "./client/remote.ts";
import { ICS_MAX_CHANNELS } from "./common/channels.ts";
import { DURATION_BOUNDS_MS, type OutcomeCounters } from "./common/outcomes.ts";
import type { Ics } from "./engine.ts";

/** The statistics of a node. On the wire, `usage`, `calls` and `peers` have procedures that release 0.1 lacks. */
export interface Stats extends WireStats, TrafficStats {
  usage: UsageStats;
}

/** An address with several links has the first of these states that any of them has. */
export const PEER_STATES = ["up", "down", "connecting", "idle"] as const;

/** The maximum number of addresses in `Stats.peers`. Node numbers are always listed. */
const MAX_LISTED_ADDRESSES = 256;

function getChannelStats(ics: Ics, channel: number): ChannelStats[] {
  const channelState = ics.server.dispatcher.channels[channel];
  const unsent = ics.client.sendQueueStats[channel];
  if (!channelState && !unsent) return [];
  return [
    {
      channel,
      running: channelState?.runningCount ?? 0,
      queuedCalls: channelState?.queued.callCount ?? 0,
      queuedBytes: channelState?.queued.bytes ?? 0,
      throttled:
        channelState !== undefined && (channelState.isStopped || channelState.throttleStopwatch.isRunning),
      throttledMs: channelState?.throttleStopwatch.elapsedMs ?? 0,
      unsentCalls: unsent?.callCount ?? 0,
      unsentBytes: unsent?.byteCount ?? 0,
      unsentMs: unsent?.waitTime.elapsedMs ?? 0,
    },
  ];
}

function compareProcedures(left: OperationStats | CallStats, right: OperationStats | CallStats): number {
  return left.service.localeCompare(right.service) || left.procedure.localeCompare(right.procedure);
}

function getCallStats(counters: OutcomeCounters): CallStats {
  const { side, service, procedure, bucketCounts } = counters;
  let cumulativeCount = 0;
  const durations = DURATION_BOUNDS_MS.map((maxMs, index) => {
    cumulativeCount += bucketCounts[index];
    return { maxMs, count: cumulativeCount };
  });
  return {
    side,
    service,
    procedure,
    rpcs: cumulativeCount + bucketCounts[durations.length],
    messages: counters.messageCount,
    errors: Array.from(counters.errorCounts, ([code, count]) => ({ code, count })),
    totalMs: counters.totalDurationMs,
    durations,
  };
}

function getLinkState(remote: Remote): (typeof PEER_STATES)[number] {
  if (remote.state === "down" || remote.failedAt !== undefined) return "down";
  if (remote.peer) return "up";
  return remote.pendingCallCount > 0 ? "connecting" : "idle";
}

function getPeerStats(ics: Ics): PeerStats[] {
  const remotesByPeer = Map.groupBy(ics.client.remotes.addressable, ({ id, address }) => id ?? address);
  let addressCount = 0;
  return [...remotesByPeer.values()]
    .filter(([{ id }]) => id !== undefined || addressCount++ < MAX_LISTED_ADDRESSES)
    .map((remotes) => ({
      id: remotes[0].id ?? null,
      address: remotes[0].address,
      state: PEER_STATES.find((state) => remotes.some((remote) => getLinkState(remote) === state)) as string,
      callsPending: remotes.reduce((sum, remote) => sum + remote.pendingCallCount, 0),
    }));
}

export function getTrafficStats(ics: Ics): TrafficStats {
  return {
    calls: [ics.client, ics.server].flatMap(({ outcomes }) =>
      Array.from(outcomes.allCounters, getCallStats).sort(compareProcedures),
    ),
    peers: getPeerStats(ics),
  };
}

export function getUsageStats(ics: Ics): UsageStats {
  const { heldBytes, decodedBytes, unwrittenBytes, partialBytes, stalledConnectionCount } = ics.usage;
  return {
    heldBytes,
    decodedBytes,
    unwrittenBytes,
    partialBytes,
    idleLinks: ics.client.remotes.idleLinkCount,
    relayedCalls: ics.relayedCallCount,
    stalledConnections: stalledConnectionCount,
    discardedMessages: ics.usage.discardedMessageCount,
  };
}

/** Returns a snapshot of a node's statistics, as `node.stats()` does. */
export function ics_stat(ics: Ics): Stats {
  const { client: caller, server } = ics;
  const daemons = server.dispatcher.daemons.pool;
  const operations = [...ics.operations.allCounters]
    .map((counters) => ({ ...counters }))
    .sort((left, right) => left.channel - right.channel || compareProcedures(left, right));
  const sumCounter = (counterName: `${"rpcs" | "messages"}${"Sent" | "Received"}`): number =>
    operations.reduce((sum, operation) => sum + operation[counterName], 0);
  return {
    id: ics.id ?? null,
    uptimeMs: Math.round(getMonotonicMs() - ics.startedAt),
    server: {
      handlesCreated: server.buffers.createdCount,
      handlesPresent: server.buffers.liveCount + server.dispatcher.queuedCallCount,
      handlesIdle: server.buffers.idleCount,
      daemonsCreated: daemons.createdCount,
      daemonsPresent: daemons.liveCount,
      daemonsIdle: daemons.idleCount,
      rpcsReceived: sumCounter("rpcsReceived"),
      messagesReceived: sumCounter("messagesReceived"),
    },
    client: {
      handlesPresent: caller.buffers.liveCount + caller.unbufferedCallCount,
      callsPending: caller.pendingCallCount,
      rpcsSent: sumCounter("rpcsSent"),
      messagesSent: sumCounter("messagesSent"),
    },
    usage: getUsageStats(ics),
    channels: Array.from({ length: ICS_MAX_CHANNELS }, (_, channel) => getChannelStats(ics, channel)).flat(),
    operations,
    ...getTrafficStats(ics),
  };
}
