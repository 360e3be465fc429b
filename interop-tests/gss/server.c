/* Usage: `server SERVICE`. Serves echo.x with RPCSEC_GSS on loopback, and prints its TCP and UDP addresses. */
#include <arpa/inet.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "echo.h"
#include <rpc/rpcsec_gss.h>

#define DATAGRAM_BYTES 65000

void echo_prog_1(struct svc_req *, SVCXPRT *);

echo_bytes *echo_1_svc(echo_bytes bytes, struct svc_req *request) {
  static echo_bytes result;
  result = bytes;
  return &result;
}

int *add_1_svc(int a, int b, struct svc_req *request) {
  static int result;
  result = a + b;
  return &result;
}

echo_name *whoami_1_svc(struct svc_req *request) {
  static char text[256], *result = text;
  rpc_gss_rawcred_t *credential;
  text[0] = 0;
  if (request->rq_cred.oa_flavor == RPCSEC_GSS && rpc_gss_getcred(request, &credential, NULL, NULL))
    snprintf(text, sizeof text, "%.*s", credential->client_principal->len, credential->client_principal->name);
  return &result;
}

static void register_transport(const char *scheme, int type) {
  struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
  socklen_t length = sizeof address;
  int fd = socket(AF_INET, type, 0);
  if (bind(fd, (struct sockaddr *)&address, length) || getsockname(fd, (struct sockaddr *)&address, &length) ||
      (type == SOCK_STREAM && listen(fd, 16))) {
    perror(scheme);
    exit(1);
  }
  SVCXPRT *transport =
      type == SOCK_STREAM ? svc_vc_create(fd, 0, 0) : svc_dg_create(fd, DATAGRAM_BYTES, DATAGRAM_BYTES);
  /* Protocol 0 skips registration with rpcbind. */
  svc_register(transport, ECHO_PROG, ECHO_V1, echo_prog_1, 0);
  printf("%s://127.0.0.1:%d\n", scheme, ntohs(address.sin_port));
}

int main(int argc, char **argv) {
  signal(SIGPIPE, SIG_IGN);
  if (argc != 2 || !rpc_gss_set_svc_name(argv[1], "kerberos_v5", 0, ECHO_PROG, ECHO_V1)) {
    fprintf(stderr, "rpc_gss_set_svc_name failed: expected a SERVICE that is in the keytab\n");
    return 1;
  }
  register_transport("tcp", SOCK_STREAM);
  register_transport("udp", SOCK_DGRAM);
  fflush(stdout);
  svc_run();
  return 1;
}
