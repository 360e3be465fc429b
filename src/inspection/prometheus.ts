import { PEER_STATES, type Stats } from "../ics/stats.ts";
import { escapeControlCharacters } from "../util/text.ts";

/** Maps each field to its metric name and help text. A name that ends in `_total` denotes a counter. */
type Metrics<Row> = { readonly [Field in keyof Row]?: readonly [name: string, help: string] };

const NODE: Metrics<Stats> = { uptimeMs: ["uptime_seconds", "Time since the node started."] };

const SERVER: Metrics<Stats["server"]> = {
  handlesCreated: ["server_handles_created_total", "Server handles made."],
  handlesPresent: ["server_handles", "Server handles, in use or idle."],
  handlesIdle: ["server_handles_idle", "Idle server handles."],
  daemonsCreated: ["server_daemons_created_total", "Daemons made."],
  daemonsPresent: ["server_daemons", "Daemons, in use or idle."],
  daemonsIdle: ["server_daemons_idle", "Idle daemons."],
  rpcsReceived: ["server_rpcs_received_total", "RPCs received."],
  messagesReceived: ["server_messages_received_total", "One-way messages received."],
};

const CLIENT: Metrics<Stats["client"]> = {
  handlesPresent: ["client_handles", "Client handles, in use or idle."],
  callsPending: ["client_calls_pending", "Calls that wait to be sent, or for their replies."],
  rpcsSent: ["client_rpcs_sent_total", "RPCs sent."],
  messagesSent: ["client_messages_sent_total", "One-way messages sent."],
};

const USAGE: Metrics<Stats["usage"]> = {
  heldBytes: ["held_bytes", "The encoded arguments of calls that wait or run."],
  decodedBytes: ["decoded_bytes", "The estimated heap size of the arguments of running handlers."],
  unwrittenBytes: ["unwritten_bytes", "Replies that the kernel has not accepted."],
  partialBytes: ["partial_bytes", "The buffers of records that are incomplete, or wait to be accepted."],
  idleLinks: ["idle_links", "Open links to addresses that have no call."],
  relayedCalls: ["relayed_calls", "Relayed calls that await replies."],
  stalledConnections: ["stalled_connections_total", "Connections dropped because their peers stalled."],
  discardedMessages: ["discarded_messages_total", "One-way messages read over UDP and not run."],
};

const CHANNEL: Metrics<Stats["channels"][number]> = {
  running: ["channel_running", "Handlers that are running."],
  queuedCalls: ["channel_queued_calls", "Received calls that wait for a daemon."],
  queuedBytes: ["channel_queued_bytes", "The size of the calls that wait for a daemon."],
  throttled: ["channel_throttled", "1 while a sender is held back."],
  throttledMs: ["channel_throttled_seconds_total", "Time during which a sender was held back."],
  unsentCalls: ["channel_unsent_calls", "Own calls that wait to be sent."],
  unsentBytes: ["channel_unsent_bytes", "The size of the calls that wait to be sent."],
  unsentMs: ["channel_unsent_seconds_total", "Time during which a call waited to be sent."],
};

const OPERATION: Metrics<Stats["operations"][number]> = {
  rpcsSent: ["rpcs_sent_total", "RPCs sent, by procedure."],
  rpcsReceived: ["rpcs_received_total", "RPCs received, by procedure."],
  messagesSent: ["messages_sent_total", "One-way messages sent, by procedure."],
  messagesReceived: ["messages_received_total", "One-way messages received, by procedure."],
};

const CALL: Metrics<{ finished: number; failed: number }> = {
  finished: ["calls_total", "RPCs and one-way messages that have finished, with any outcome."],
  failed: ["calls_failed_total", "RPCs and one-way messages that have failed."],
};

const ERROR: Metrics<{ count: number }> = { count: ["call_errors_total", "Failed calls, by error code."] };

const PEER: Metrics<Stats["peers"][number]> = {
  callsPending: ["peer_calls_pending", "Calls to a peer that wait to be sent, or for their replies."],
};

const PEER_STATE: Metrics<{ isCurrent: boolean }> = {
  isCurrent: ["peer_state", "1 for the current state of the link to a peer, and 0 for the others."],
};

type Labels = Readonly<Record<string, string | number>>;

/** The lines of each metric family, by name. The format requires the samples of a family to be adjacent. */
type Families = Map<string, string[]>;

function getFamily(families: Families, name: string, type: string, help: string): string[] {
  return families.getOrInsertComputed(name, () => [
    `# HELP ics_${name} ${help}`,
    `# TYPE ics_${name} ${type}`,
  ]);
}

function formatSample(name: string, labels: Labels, value: number): string {
  const pairs = Object.entries(labels).map(
    ([label, text]) => `${label}="${escapeControlCharacters(String(text)).replace(/[\\"]/g, "\\$&")}"`,
  );
  return `ics_${name}${pairs.length > 0 ? `{${pairs.join(",")}}` : ""} ${value}`;
}

function addSamples<Row>(
  families: Families,
  metrics: Metrics<Row>,
  row: Row | undefined,
  labels: Labels,
): void {
  for (const [field, [name, help]] of Object.entries(metrics as Record<string, readonly [string, string]>)) {
    const value = row?.[field as keyof Row];
    if (value === undefined) continue;
    getFamily(families, name, name.endsWith("_total") ? "counter" : "gauge", help).push(
      formatSample(name, labels, Number(value) / (field.endsWith("Ms") ? 1000 : 1)),
    );
  }
}

function addCallSamples(families: Families, row: Stats["calls"][number], nodeLabels: Labels): void {
  const { side, service, procedure, rpcs, errors } = row;
  const labels = { ...nodeLabels, side, service, procedure };
  const failed = errors.reduce((sum, { count }) => sum + count, 0);
  addSamples(families, CALL, { finished: rpcs + row.messages, failed }, labels);
  for (const { code, count } of errors) addSamples(families, ERROR, { count }, { ...labels, code });
  if (rpcs === 0) return;
  const name = "rpc_duration_seconds";
  getFamily(families, name, "histogram", "The duration of finished RPCs, including the time in queues.").push(
    ...row.durations.map(({ maxMs, count }) =>
      formatSample(`${name}_bucket`, { ...labels, le: maxMs / 1000 }, count),
    ),
    formatSample(`${name}_bucket`, { ...labels, le: "+Inf" }, rpcs),
    formatSample(`${name}_sum`, labels, row.totalMs / 1000),
    formatSample(`${name}_count`, labels, rpcs),
  );
}

function addNodeSamples(families: Families, stats: Partial<Stats>, labels: Labels): void {
  addSamples(families, NODE, stats as Stats, labels);
  addSamples(families, SERVER, stats.server, labels);
  addSamples(families, CLIENT, stats.client, labels);
  addSamples(families, USAGE, stats.usage, labels);
  for (const row of stats.channels ?? [])
    addSamples(families, CHANNEL, row, { ...labels, channel: row.channel });
  for (const row of stats.operations ?? []) {
    const { channel, service, procedure } = row;
    addSamples(families, OPERATION, row, { ...labels, channel, service, procedure });
  }
  for (const row of stats.calls ?? []) addCallSamples(families, row, labels);
  for (const row of stats.peers ?? []) {
    const peerLabels = { ...labels, peer: row.id ?? row.address };
    addSamples(families, PEER, row, peerLabels);
    for (const state of PEER_STATES)
      addSamples(families, PEER_STATE, { isCurrent: state === row.state }, { ...peerLabels, state });
  }
}

/**
 * Formats statistics in Prometheus's text format, whose content type is `text/plain; version=0.0.4`.
 *
 * @param stats The result of `node.stats()`, or some of its sections. For several nodes, a map whose keys become
 * the values of the label `worker`.
 */
export function formatPrometheus(stats: Partial<Stats> | Map<string | number, Partial<Stats>>): string {
  const families: Families = new Map();
  if (stats instanceof Map) for (const [worker, each] of stats) addNodeSamples(families, each, { worker });
  else addNodeSamples(families, stats, {});
  return [...families.values()].map((lines) => `${lines.join("\n")}\n`).join("");
}
