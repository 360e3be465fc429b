/* `client tcp|udp PORT` calls legacy.x on loopback through rpcgen's stubs, and prints `check: outcome` lines. */
#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "legacy.h"

static struct sockaddr_in server = {.sin_family = AF_INET};
static int is_tcp;
static const struct timeval TIMEOUT = {25, 0};

static CLIENT *create_client(u_long program, u_long version) {
  int fd = RPC_ANYSOCK;
  CLIENT *client = is_tcp ? clnttcp_create(&server, program, version, &fd, 0, 0)
                          : clntudp_create(&server, program, version, (struct timeval){1, 0}, &fd);
  if (client) return client;
  clnt_pcreateerror("client");
  exit(1);
}

static void print_status(const char *check, CLIENT *client) {
  struct rpc_err error;
  clnt_geterr(client, &error);
  printf("%s: ", check);
  switch (error.re_status) {
    case RPC_SUCCESS: puts("OK"); break;
    case RPC_PROGUNAVAIL: puts("PROG_UNAVAIL"); break;
    case RPC_PROGVERSMISMATCH: printf("PROG_MISMATCH %u %u\n", error.re_vers.low, error.re_vers.high); break;
    case RPC_PROCUNAVAIL: puts("PROC_UNAVAIL"); break;
    case RPC_CANTDECODEARGS: puts("GARBAGE_ARGS"); break;
    case RPC_SYSTEMERROR: puts("SYSTEM_ERR"); break;
    case RPC_AUTHERROR: printf("AUTH_ERROR %d\n", error.re_why); break;
    default: puts(clnt_sperrno(error.re_status));
  }
}

static void call_without_stub(const char *check, CLIENT *client, u_long procedure) {
  clnt_call(client, procedure, (xdrproc_t)xdr_void, NULL, (xdrproc_t)xdr_void, NULL, TIMEOUT);
  print_status(check, client);
}

static void *require_result(void *result, CLIENT *client) {
  if (result) return result;
  clnt_perror(client, "client");
  exit(1);
}

static void call_reverse(const char *check, CLIENT *client, u_int length) {
  blob sent = {length, malloc(length)};
  for (u_int i = 0; i < length; i++) sent.blob_val[i] = i % 251;
  blob *received = require_result(reverse_2(sent, client), client);
  u_int match_count = 0;
  for (u_int i = 0; i < length && i < received->blob_len; i++) match_count += received->blob_val[i] == sent.blob_val[length - 1 - i];
  printf("%s: %u of %u bytes match\n", check, match_count, received->blob_len);
  free(sent.blob_val);
}

static void send_batch(CLIENT *client) {
  for (u_int n = 0; n < 30000; n++) {
    enum clnt_stat status = clnt_call(client, NOTE, (xdrproc_t)xdr_u_int, (char *)&n, NULL, NULL, ((struct timeval){0, 0}));
    if (status != RPC_SUCCESS) require_result(NULL, client);
  }
  tally *counters = require_result(tally_2(client), client);
  printf("batch: %u notes, %u misplaced\n", counters->notes, counters->misplaced);
}

int main(int argc, char **argv) {
  is_tcp = strcmp(argv[1], "tcp") == 0;
  server.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  server.sin_port = htons(atoi(argv[2]));
  CLIENT *client = create_client(LEGACY_PROG, LEGACY_V2);

  call_without_stub("procedure 0", client, NULLPROC);
  printf("small call: %d\n", *(int *)require_result(negate_2(42, client), client));
  printf("several arguments: %s\n", *(char **)require_result(label_2("disk", -7, 9007199254740993, client), client));
  call_reverse("odd length", client, 8001);
  call_without_stub("second version", create_client(LEGACY_PROG, LEGACY_V3), PING);

  call_without_stub("unknown program", create_client(LEGACY_PROG + 1, LEGACY_V2), NULLPROC);
  call_without_stub("unknown version", create_client(LEGACY_PROG, 4), NULLPROC);
  call_without_stub("unknown procedure", client, 99);
  /* On UDP libtirpc decodes past a datagram's end, so the string must overrun its whole buffer. */
  u_int length = 100000;
  clnt_call(client, LABEL, (xdrproc_t)xdr_u_int, (char *)&length, (xdrproc_t)xdr_void, NULL, TIMEOUT);
  print_status("truncated string", client);
  call_without_stub("failing handler", client, FAIL);
  call_without_stub("no credential", client, WHOAMI);

  client->cl_auth = authunix_create("box", 1000, 100, 2, (gid_t[]){4, 27});
  identity *caller = require_result(whoami_2(client), client);
  printf("credential: %s %u %u", caller->machine, caller->uid, caller->gid);
  for (u_int i = 0; i < caller->gids.gids_len; i++) printf(" %u", caller->gids.gids_val[i]);
  puts("");

  if (is_tcp) {
    call_reverse("1 MiB", client, 1 << 20);
    send_batch(client);
  }
  return 0;
}
