/*
 * Usage: client tcp|udp PORT. Port 0 is looked up in rpcbind. For each input line, calls SIDE_V2.WORK of probe.x
 * with that number, and prints the result or the error. After an error, the next call creates a new handle.
 */
#include <arpa/inet.h>
#include <rpc/rpc.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SIDE_PROG = 0x20001002, SIDE_V2 = 2, WORK = 1 };

static CLIENT *create_client(const char *protocol, int port) {
  struct sockaddr_in address = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
  int descriptor = RPC_ANYSOCK;
  if (port == 0) return clnt_create("127.0.0.1", SIDE_PROG, SIDE_V2, protocol);
  if (strcmp(protocol, "tcp") == 0) return clnttcp_create(&address, SIDE_PROG, SIDE_V2, &descriptor, 0, 0);
  return clntudp_create(&address, SIDE_PROG, SIDE_V2, (struct timeval){0, 200000}, &descriptor);
}

int main(int argc, char **argv) {
  CLIENT *client = NULL;
  int argument, result;
  if (argc != 3) return 2;
  signal(SIGPIPE, SIG_IGN);
  setlinebuf(stdout);
  while (scanf("%d", &argument) == 1) {
    if (!client && !(client = create_client(argv[1], atoi(argv[2])))) {
      printf("create: %s\n", clnt_sperrno(rpc_createerr.cf_stat));
      continue;
    }
    enum clnt_stat status = clnt_call(client, WORK, (xdrproc_t)xdr_int, (char *)&argument, (xdrproc_t)xdr_int,
                                      (char *)&result, ((struct timeval){20, 0}));
    if (status == RPC_SUCCESS) {
      printf("%d\n", result);
    } else {
      printf("%s\n", clnt_sperrno(status));
      clnt_destroy(client);
      client = NULL;
    }
  }
  return 0;
}
