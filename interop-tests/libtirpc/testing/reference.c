/* Prints what libtirpc does: `reference groups`, `reference ports` or `reference credential BYTE_COUNT`. */
#include <rpc/rpc.h>
#include <rpc/svc_mt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void print_groups(void) {
  struct opaque_auth credential = authunix_create_default()->ah_cred;
  struct authunix_parms parameters = {0};
  XDR stream;
  xdrmem_create(&stream, credential.oa_base, credential.oa_length, XDR_DECODE);
  xdr_authunix_parms(&stream, &parameters);
  for (u_int i = 0; i < parameters.aup_len; i++) printf("%u\n", parameters.aup_gids[i]);
}

static void print_ports(void) {
  for (;;) {
    struct sockaddr_in address = {.sin_family = AF_INET};
    if (bindresvport(socket(AF_INET, SOCK_DGRAM, 0), &address) != 0) return;
    printf("%u\n", ntohs(address.sin_port));
  }
}

/* The auth_stat for a credential that needs 24 bytes and declares `byte_count`. */
static void print_credential_status(u_int byte_count) {
  static uint32_t body[100], scratch[200];
  static SVCXPRT_EXT extension;
  static SVCXPRT transport = {.xp_p3 = &extension};
  struct svc_req request = {.rq_xprt = &transport, .rq_clntcred = (void *)scratch};
  struct rpc_msg message = {0};
  body[1] = htonl(3);
  memcpy(&body[2], "box", 3);
  message.rm_call.cb_cred = (struct opaque_auth){AUTH_SYS, (char *)body, byte_count};
  int status = _authenticate(&request, &message);
  fprintf(stdout, "\nstatus %d\n", status);
}

int main(int argc, char **argv) {
  if (argc == 3) print_credential_status(atoi(argv[2]));
  else if (strcmp(argv[1], "groups") == 0) print_groups();
  else print_ports();
}
