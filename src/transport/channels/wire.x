/* The handshake and control messages of ICS. docs/wire.md says when each is sent. */

/* "ICS!" */
const ICS_MAGIC = 0x49435321;
const ICS_VERSION = 1;

/* Random. Known only to the session's client and server. */
typedef opaque session_token[16];

struct identity {
  /* Absent for a node that is not a cluster member. */
  unsigned int *id;
  /* Random for each start of a node. */
  opaque incarnation[8];
};

/* The prefix of `hello`, which is identical in every protocol version. */
struct preamble {
  unsigned int magic;
  unsigned int vers;
};

/* The handshake request: the client's first record on every connection. */
struct hello {
  preamble protocol;
  unsigned int channel;
  /* On channel 0, the session that this one replaces. On any other, the session to join. */
  session_token *session;
  identity sender;
  unsigned int max_message_bytes;
  unsigned int heartbeat_ms;
};

struct terms {
  session_token session;
  identity sender;
  unsigned int max_message_bytes;
  /* The client's initial credit on each channel, which `flow` reports replenish. */
  unsigned int window_calls;
  unsigned int window_bytes;
  /* The highest priority that the server no longer accepts, or -1. */
  int retired;
};

/* The handshake response: the server's first record. The FALSE arm is identical in every protocol version. */
union welcome switch (bool accepted) {
case TRUE:
  terms offer;
case FALSE:
  string reason<255>;
};

struct call_ref {
  unsigned int channel;
  int xid;
};

struct named_signal {
  call_ref call;
  string name<32>;
};

enum control_kind { PING = 1, PONG = 2, CANCEL = 3, SIGNAL = 4, RETIRE = 5 };

/* Every later record on channel 0. */
union control switch (control_kind kind) {
case PING:
case PONG:
  void;
case CANCEL:
  call_ref call;
case SIGNAL:
  named_signal signal;
case RETIRE:
  int priority;
};

/* Every later record from the server on a call channel. Each count is since the last `flow`. */
struct flow {
  /* RPCs and one-way messages that were dequeued, and the size of their bodies. */
  unsigned int calls;
  unsigned int bytes;
  unsigned int messages_received;
  unsigned int messages_started;
  bool throttled;
};

enum failure_code {
  PROG_UNAVAIL = 1,
  PROG_MISMATCH = 2,
  PROC_UNAVAIL = 3,
  GARBAGE_ARGS = 4,
  SYSTEM_ERR = 5,
  RPC_MISMATCH = 6,
  AUTH_ERROR = 7,
  GARBAGE_REPLY = 8,
  TIMEOUT = 9,
  CANCELLED = 10,
  NODE_DOWN = 11,
  BUSY = 12,
  TOO_LARGE = 13
};

struct version_range {
  unsigned int low;
  unsigned int high;
};

/* The body of a reply that has the FAILED flag. */
struct failure {
  failure_code code;
  bool may_have_run;
  version_range *versions;
  unsigned int *auth_status;
};
