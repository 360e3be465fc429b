/* The four procedures of VXI-11's core channel that a query needs. */

enum device_error {
  NO_ERROR = 0,
  INVALID_LINK = 4,
  IO_TIMEOUT = 15
};

/* The bit of `reason` that says that a read reached the end of the answer. */
const REASON_END = 4;

struct link_request {
  int client;
  bool lock;
  unsigned lock_timeout_ms;
  string device<>;
};

struct link_reply {
  device_error error;
  int link;
  unsigned short abort_port;
  unsigned max_write_bytes;
};

struct write_request {
  int link;
  unsigned io_timeout_ms;
  unsigned lock_timeout_ms;
  int flags;
  opaque data<>;
};

struct write_reply {
  device_error error;
  unsigned written;
};

struct read_request {
  int link;
  unsigned max_bytes;
  unsigned io_timeout_ms;
  unsigned lock_timeout_ms;
  int flags;
  char terminator;
};

struct read_reply {
  device_error error;
  int reason;
  opaque data<>;
};

program DEVICE_CORE {
  version DEVICE_CORE_V1 {
    link_reply CREATE_LINK(link_request) = 10;
    write_reply DEVICE_WRITE(write_request) = 11;
    read_reply DEVICE_READ(read_request) = 12;
    device_error DESTROY_LINK(int) = 23;
  } = 1;
} = 0x0607AF;
