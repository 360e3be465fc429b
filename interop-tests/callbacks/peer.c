/*
 * A libtirpc peer that uses one TCP socket in both directions, with the numbers of src/testing/probe.x.
 *   peer client PORT   calls TOUCH, prints "serving", and then serves the same socket until it ends.
 *   peer server        prints its port, and serves one connection.
 * Both serve READ(n), which returns n + 1; NOTE(n), which adds n to a sum without replying; COMMIT, which returns
 * that sum; and WORK(n), which calls READ(i) back for each i below n, and returns the sum of the results.
 */
#include <arpa/inet.h>
#include <rpc/rpc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/select.h>

enum { PROGRAM = 0x20001001, VERSION = 1, WORK = 4, NOTE = 5, TOUCH = 6, READ = 7, COMMIT = 8 };

static const struct timeval TIMEOUT = {20, 0};
static CLIENT *client;
static int note_sum;

static void check_condition(int condition, const char *step) {
  if (condition) return;
  fprintf(stderr, "%s failed\n", step);
  exit(1);
}

static int call_peer(int procedure, int argument) {
  int result = 0;
  xdrproc_t codec = procedure == TOUCH ? (xdrproc_t)xdr_void : (xdrproc_t)xdr_int;
  enum clnt_stat status = clnt_call(client, procedure, codec, (char *)&argument, codec, (char *)&result, TIMEOUT);
  check_condition(status == RPC_SUCCESS, clnt_sperrno(status));
  return result;
}

static void dispatch_call(struct svc_req *request, SVCXPRT *transport) {
  int argument = 0, result = 0;
  if (request->rq_proc == NULLPROC) {
    svc_sendreply(transport, (xdrproc_t)xdr_void, NULL);
    return;
  }
  check_condition(svc_getargs(transport, (xdrproc_t)xdr_int, (char *)&argument), "svc_getargs");
  switch (request->rq_proc) {
    case NOTE: note_sum += argument; return;
    case READ: result = argument + 1; break;
    case COMMIT: result = note_sum; break;
    case WORK:
      for (int index = 0; index < argument; index++) result += call_peer(READ, index);
      break;
    default: svcerr_noproc(transport); return;
  }
  svc_sendreply(transport, (xdrproc_t)xdr_int, (char *)&result);
}

int main(int argc, char **argv) {
  int is_client = argc == 3 && strcmp(argv[1], "client") == 0;
  struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
  socklen_t length = sizeof address;
  struct netbuf peer_address = {sizeof address, sizeof address, &address};
  int fd = socket(AF_INET, SOCK_STREAM, 0);
  setvbuf(stdout, NULL, _IOLBF, 0);
  if (is_client) {
    address.sin_port = htons(atoi(argv[2]));
    check_condition(connect(fd, (struct sockaddr *)&address, length) == 0, "connect");
  } else {
    check_condition(bind(fd, (struct sockaddr *)&address, length) == 0 && listen(fd, 1) == 0, "listen");
    getsockname(fd, (struct sockaddr *)&address, &length);
    printf("%d\n", ntohs(address.sin_port));
    fd = accept(fd, (struct sockaddr *)&address, &length);
  }
  client = clnt_vc_create(fd, &peer_address, PROGRAM, VERSION, 0, 0);
  SVCXPRT *transport = svc_fd_create(fd, 0, 0);
  check_condition(client && transport && svc_reg(transport, PROGRAM, VERSION, dispatch_call, NULL), "svc_reg");
  if (is_client) {
    call_peer(TOUCH, 0);
    puts("serving");
  }
  while (FD_ISSET(fd, &svc_fdset)) {
    fd_set readable = svc_fdset;
    if (select(fd + 1, &readable, NULL, NULL, NULL) > 0) svc_getreqset(&readable);
  }
  return 0;
}
