/* Benchmarks rpcgen stubs on libtirpc.
 * Server: `main tcp|udp` responds to each input line with its port.
 * Client: `main tcp|udp WORKLOAD CONNECTIONS PORT` reads a duration in milliseconds from each input line, and
 * responds with the nanoseconds per call.
 * If compiled with GSS_SERVICE, both also accept `integrity` and `privacy` instead of `tcp`, for RPCSEC_GSS. */
#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "bench.h"
#ifdef GSS_SERVICE
#include <rpc/rpcsec_gss.h>
#endif

void bench_1(struct svc_req *, SVCXPRT *);

static char bytes[1 << 20];
static attr sample = {REG, 0644, 1, 1000, 1000, 4096, 4096, 1, 77,
                      {1700000000, 500}, {1700000000, 500}, {1700000000, 500}};
static u_int note_count;
static int udp;

static void check_condition(int condition, const char *action) {
  if (condition) return;
  fprintf(stderr, "libtirpc failed to %s\n", action);
  exit(1);
}

/* Enables RPCSEC_GSS on `client`, or on the server if `client` is NULL, if `mode` names a protection level. */
static void enable_gss(const char *mode, CLIENT *client) {
  if (udp || !strcmp(mode, "tcp")) return;
  int is_enabled = 0;
#ifdef GSS_SERVICE
  rpc_gss_service_t level = strcmp(mode, "privacy") ? rpcsec_gss_svc_integrity : rpcsec_gss_svc_privacy;
  if (client) is_enabled = !!(client->cl_auth = rpc_gss_seccreate(client, GSS_SERVICE, "kerberos_v5", level, NULL, NULL, NULL));
  else is_enabled = rpc_gss_set_svc_name(GSS_SERVICE, "kerberos_v5", 0, BENCH, BENCH_V1);
#endif
  check_condition(is_enabled, "enable RPCSEC_GSS");
}

static struct sockaddr_in get_loopback_address(int port) {
  return (struct sockaddr_in){AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
}

static int open_socket(void) {
  int fd = socket(AF_INET, udp ? SOCK_DGRAM : SOCK_STREAM, 0);
  if (!udp) setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
  return fd;
}

/* A handler that returns FALSE sends no reply. */
bool_t touch_1_svc(attr *in, attr *out, struct svc_req *r) { *out = *in; out->nlink++; return TRUE; }
bool_t put_1_svc(blob *in, u_int *out, struct svc_req *r) { *out = in->blob_len; return TRUE; }
bool_t get_1_svc(u_int *in, blob *out, struct svc_req *r) { *out = (blob){*in, bytes}; return *in <= sizeof bytes; }
bool_t note_1_svc(attr *in, void *out, struct svc_req *r) { note_count++; return FALSE; }
bool_t noted_1_svc(void *in, u_int *out, struct svc_req *r) { *out = note_count; note_count = 0; return TRUE; }
bool_t list_1_svc(u_int *in, listing *out, struct svc_req *r) { svcerr_noproc(r->rq_xprt); return FALSE; }
bool_t spin_1_svc(u_int *in, void *out, struct svc_req *r) { svcerr_noproc(r->rq_xprt); return FALSE; }
int bench_1_freeresult(SVCXPRT *transport, xdrproc_t xdr, caddr_t result) { return TRUE; }

static void *run_server(void *unused) {
  svc_run();
  return NULL;
}

static void start_server(void) {
  int fd = open_socket();
  struct sockaddr_in address = get_loopback_address(0);
  check_condition(!bind(fd, (void *)&address, sizeof address) && (udp || !listen(fd, 64)), "listen");
  getsockname(fd, (void *)&address, &(socklen_t){sizeof address});
  /* Protocol 0 skips registration with rpcbind. */
  check_condition(svc_register(udp ? svc_dg_create(fd, 0, 0) : svc_vc_create(fd, 0, 0), BENCH, BENCH_V1, bench_1, 0), "register program BENCH");
  pthread_create(&(pthread_t){0}, NULL, run_server, NULL);
  for (; scanf("%*s") != EOF; fflush(stdout)) printf("%d\n", ntohs(address.sin_port));
}

static void call_touch(CLIENT *client, int check) {
  attr out;
  check_condition(touch_1(&sample, &out, client) == RPC_SUCCESS && out.nlink == 2 && out.fileid == 77, "call TOUCH");
}

static void call_put(CLIENT *client, int check) {
  u_int length;
  check_condition(put_1(&(blob){sizeof bytes, bytes}, &length, client) == RPC_SUCCESS && length == sizeof bytes, "call PUT");
}

static void call_get(CLIENT *client, int check) {
  blob out = {0};
  check_condition(get_1(&(u_int){sizeof bytes}, &out, client) == RPC_SUCCESS && out.blob_len == sizeof bytes, "call GET");
  check_condition(!check || !memcmp(out.blob_val, bytes, sizeof bytes), "receive the expected bytes from GET");
  xdr_free((xdrproc_t)xdr_blob, &out);
}

/* A null result routine and a zero timeout make libtirpc batch the call. */
static void send_note(CLIENT *client, int check) {
  check_condition(clnt_call(client, NOTE, (xdrproc_t)xdr_attr, &sample, NULL, NULL, (struct timeval){0}) == RPC_SUCCESS, "send NOTE");
}

static void (*run_workload)(CLIENT *, int check);
static double end_ns;
static atomic_long total_count;

static double get_time_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1e9 + now.tv_nsec;
}

static void *run_client_loop(void *client) {
  u_int count = 0, handled, stride = run_workload == send_note ? 64 : 1;
  do run_workload(client, FALSE);
  while (++count % stride || get_time_ns() < end_ns);
  if (run_workload == send_note) check_condition(noted_1(NULL, &handled, client) == RPC_SUCCESS && handled == count, "deliver every NOTE message");
  total_count += count;
  return NULL;
}

static void measure_calls(const char *mode, int connection_count, int port) {
  CLIENT *clients[connection_count];
  pthread_t threads[connection_count];
  struct sockaddr_in address = get_loopback_address(port);
  for (int i = 0; i < connection_count; i++) {
    int fd = open_socket();
    check_condition(udp || !connect(fd, (void *)&address, sizeof address), "connect");
    clients[i] = udp ? clntudp_create(&address, BENCH, BENCH_V1, (struct timeval){0, 500000}, &fd)
                     : clnttcp_create(&address, BENCH, BENCH_V1, &fd, 0, 0);
    check_condition(clients[i] != NULL, "create a client");
    enable_gss(mode, clients[i]);
    if (run_workload != send_note) run_workload(clients[i], TRUE);
  }
  for (double ms; scanf("%lf", &ms) == 1; fflush(stdout)) {
    double start = get_time_ns();
    end_ns = start + ms * 1e6;
    total_count = 0;
    for (int i = 0; i < connection_count; i++) pthread_create(&threads[i], NULL, run_client_loop, clients[i]);
    for (int i = 0; i < connection_count; i++) pthread_join(threads[i], NULL);
    printf("%f\n", (get_time_ns() - start) / total_count);
  }
}

int main(int argc, char **argv) {
  for (size_t i = 0; i < sizeof bytes; i++) bytes[i] = i % 251;
  udp = !strcmp(argv[1], "udp");
  if (argc == 2) return enable_gss(argv[1], NULL), start_server(), 0;
  if (!strcmp(argv[2], "call")) run_workload = call_touch;
  if (!strcmp(argv[2], "put")) run_workload = call_put;
  if (!strcmp(argv[2], "get")) run_workload = call_get;
  if (!strcmp(argv[2], "message")) run_workload = send_note;
  check_condition(run_workload != NULL, "parse WORKLOAD: expected call, put, get or message");
  measure_calls(argv[1], atoi(argv[3]), atoi(argv[4]));
}
