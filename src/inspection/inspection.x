/* The inspection service of every ICS node. Counts are doubles, so that they decode as JavaScript numbers. */

/* The server-side counters of a node. */
struct ServerStats {
  double handlesCreated;
  double handlesPresent;
  double handlesIdle;
  double daemonsCreated;
  double daemonsPresent;
  double daemonsIdle;
  double rpcsReceived;
  double messagesReceived;
};

/* The client-side counters of a node. */
struct ClientStats {
  double handlesPresent;
  /* Calls that are queued or await a reply. */
  double callsPending;
  double rpcsSent;
  double messagesSent;
};

/* One channel of calls, over all peers. */
struct ChannelStats {
  unsigned int channel;
  /* Handlers that are running. */
  double running;
  /* Received calls that wait for a daemon. */
  double queuedCalls;
  double queuedBytes;
  /* Whether this node is throttling a sender now, and the total time that it has throttled any. */
  bool throttled;
  double throttledMs;
  /* Outgoing calls in the send queues, and the total time that any has been queued. */
  double unsentCalls;
  double unsentBytes;
  double unsentMs;
};

/* One procedure on one channel. */
struct OperationStats {
  unsigned int channel;
  string service<>;
  string procedure<>;
  double rpcsSent;
  double rpcsReceived;
  double messagesSent;
  double messagesReceived;
};

/* The statistics of a node, since it started. */
struct Stats {
  unsigned int *id;
  double uptimeMs;
  ServerStats server;
  ClientStats client;
  ChannelStats channels<>;
  OperationStats operations<>;
};

/* A node's current usage, over all connections. Each field but the last two has a limit of a similar name. */
struct UsageStats {
  /* The encoded arguments of queued and running calls. */
  double heldBytes;
  /* The estimated heap size of the arguments of running handlers. */
  double decodedBytes;
  /* Replies that the kernel has not accepted. */
  double unwrittenBytes;
  /* The buffers of records that are incomplete, or wait to be accepted. */
  double partialBytes;
  /* Open links to addresses that have no call. */
  double idleLinks;
  /* Calls that a gateway has relayed, and awaits replies for. */
  double relayedCalls;
  /* Connections that were dropped for exceeding maxStallMs, since the node started. */
  double stalledConnections;
  /* One-way messages that a UDP listener read and did not run, since the node started. */
  double discardedMessages;
};

struct ErrorCount {
  /* An RpcError code. */
  string code<>;
  double count;
};

struct DurationBucket {
  double maxMs;
  /* The RPCs that took at most maxMs, including those of the earlier buckets. */
  double count;
};

/* The finished calls of one procedure on one side, over all channels and peers. */
struct CallStats {
  /* "client" or "server". */
  string side<>;
  string service<>;
  string procedure<>;
  /* Both counts include the calls that failed. */
  double rpcs;
  double messages;
  ErrorCount errors<>;
  /* The sum and the histogram of the durations of the RPCs. */
  double totalMs;
  DurationBucket durations<>;
};

/* A node number or an address that a node calls. */
struct PeerStats {
  unsigned int *id;
  string address<>;
  /* "up", "down", "connecting" or "idle". */
  string state<>;
  double callsPending;
};

struct TrafficStats {
  CallStats calls<>;
  PeerStats peers<>;
};

/* One version of a program that a node serves, or forwards by name. */
struct ServiceDescription {
  string name<>;
  unsigned int programNumber;
  unsigned int versionNumber;
  /* The version and the types that it references, as .x and .svc text. Empty for a hand-written service. */
  string text<>;
};

typedef ServiceDescription ServiceDescriptions<>;

struct ViewMember {
  unsigned int id;
  string address<>;
  /* Empty in a clustertab's view. */
  string incarnation<>;
};

struct NodeView {
  double number;
  ViewMember members<>;
};

/* Absent for a node that is not in a cluster. */
typedef NodeView *OptionalView;

program ICS_NODE_PROG {
  version ICS_NODE {
    Stats STAT(void) = 1;
    ServiceDescriptions DESCRIBE(void) = 2;
    OptionalView VIEW(void) = 3;
    UsageStats USAGE(void) = 4;
    TrafficStats TRAFFIC(void) = 5;
  } = 1;
} = 0x20494353;
