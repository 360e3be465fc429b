/* Usage: `client tcp|udp PORT SERVICE authentication|integrity|privacy BYTE_COUNT`.
 * Calls each procedure of echo.x with RPCSEC_GSS, and prints a line of `name: result` for each. */
#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "echo.h"
#include <rpc/rpcsec_gss.h>

#define DATAGRAM_BYTES 65000
/* The largest send buffer that libtirpc allows. It encodes a protected body correctly only if that fits in it. */
#define STREAM_BYTES (256 * 1024)

static rpc_gss_service_t parse_protection(const char *name) {
  if (!strcmp(name, "authentication")) return rpcsec_gss_svc_none;
  return !strcmp(name, "integrity") ? rpcsec_gss_svc_integrity : rpcsec_gss_svc_privacy;
}

static void print_error(CLIENT *client, const char *name) {
  struct rpc_err error;
  clnt_geterr(client, &error);
  printf("%s: status %d", name, error.re_status);
  if (error.re_status == RPC_AUTHERROR) printf(", auth_stat %d", error.re_why);
  printf("\n");
}

int main(int argc, char **argv) {
  if (argc != 6) return 2;
  struct sockaddr_in address = {AF_INET, htons(atoi(argv[2])), {htonl(INADDR_LOOPBACK)}};
  int fd = RPC_ANYSOCK;
  CLIENT *client = strcmp(argv[1], "udp") ? clnttcp_create(&address, ECHO_PROG, ECHO_V1, &fd, STREAM_BYTES, 0)
                                          : clntudp_bufcreate(&address, ECHO_PROG, ECHO_V1, (struct timeval){2, 0},
                                                              &fd, DATAGRAM_BYTES, DATAGRAM_BYTES);
  if (!client) return clnt_pcreateerror("client"), 1;
  AUTH *auth = rpc_gss_seccreate(client, argv[3], "kerberos_v5", parse_protection(argv[4]), NULL, NULL, NULL);
  if (!auth) return printf("context: failed\n"), 0;
  client->cl_auth = auth;

  int *sum = add_1(2, 3, client);
  if (sum) printf("add: %d\n", *sum);
  else print_error(client, "add");

  echo_name *name = whoami_1(client);
  if (name) printf("whoami: %s\n", *name);
  else print_error(client, "whoami");

  u_int byte_count = atoi(argv[5]);
  char *bytes = malloc(byte_count + 1);
  for (u_int i = 0; i < byte_count; i++) bytes[i] = i % 251;
  echo_bytes *echoed = echo_1((echo_bytes){byte_count, bytes}, client);
  if (!echoed) print_error(client, "echo");
  else if (echoed->echo_bytes_len != byte_count || memcmp(echoed->echo_bytes_val, bytes, byte_count))
    printf("echo: different\n");
  else printf("echo: equal\n");

  /* Sends RPCSEC_GSS_DESTROY. */
  auth_destroy(auth);
  return 0;
}
