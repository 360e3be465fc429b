/* Serves legacy.x on loopback through rpcgen's dispatchers, and prints its TCP and UDP addresses. */
#include <arpa/inet.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "legacy.h"

void legacy_prog_2(struct svc_req *, SVCXPRT *);
void legacy_prog_3(struct svc_req *, SVCXPRT *);

static tally counters;

int *negate_2_svc(int n, struct svc_req *request) {
  static int result;
  result = -n;
  return &result;
}

char **label_2_svc(char *name, int small, quad_t large, struct svc_req *request) {
  static char text[256], *result = text;
  snprintf(text, sizeof text, "%s/%d/%lld", name, small, (long long)large);
  return &result;
}

blob *reverse_2_svc(blob bytes, struct svc_req *request) {
  static blob result;
  result.blob_len = bytes.blob_len;
  result.blob_val = realloc(result.blob_val, bytes.blob_len + 1);
  for (u_int i = 0; i < bytes.blob_len; i++) result.blob_val[i] = bytes.blob_val[bytes.blob_len - 1 - i];
  return &result;
}

identity *whoami_2_svc(struct svc_req *request) {
  static identity result;
  if (request->rq_cred.oa_flavor != AUTH_SYS) {
    svcerr_weakauth(request->rq_xprt);
    return NULL;
  }
  struct authunix_parms *auth = (struct authunix_parms *)request->rq_clntcred;
  result = (identity){auth->aup_machname, auth->aup_uid, auth->aup_gid, {auth->aup_len, auth->aup_gids}};
  return &result;
}

void *note_2_svc(u_int n, struct svc_req *request) {
  if (n != counters.notes++) counters.misplaced++;
  return NULL;
}

tally *tally_2_svc(struct svc_req *request) { return &counters; }

void *fail_2_svc(struct svc_req *request) {
  svcerr_systemerr(request->rq_xprt);
  return NULL;
}

void *ping_3_svc(struct svc_req *request) { return &counters; }

static void register_transport(const char *scheme, int type) {
  struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
  socklen_t length = sizeof address;
  int fd = socket(AF_INET, type, 0);
  if (bind(fd, (struct sockaddr *)&address, length) || getsockname(fd, (struct sockaddr *)&address, &length) ||
      (type == SOCK_STREAM && listen(fd, 16))) {
    perror(scheme);
    exit(1);
  }
  SVCXPRT *transport = type == SOCK_STREAM ? svctcp_create(fd, 0, 0) : svcudp_create(fd);
  /* Protocol 0 skips registration with rpcbind. */
  svc_register(transport, LEGACY_PROG, LEGACY_V2, legacy_prog_2, 0);
  svc_register(transport, LEGACY_PROG, LEGACY_V3, legacy_prog_3, 0);
  printf("%s://127.0.0.1:%d\n", scheme, ntohs(address.sin_port));
}

int main(void) {
  signal(SIGPIPE, SIG_IGN);
  register_transport("tcp", SOCK_STREAM);
  register_transport("udp", SOCK_DGRAM);
  fflush(stdout);
  svc_run();
  return 1;
}
