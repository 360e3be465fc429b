/* The C server that docs/migrating.md replaces. Prints a line once it listens on port 4000. */
#include <arpa/inet.h>
#include <stdio.h>

#include "storage.h"

#define FIRST_ID 7000
#define MAX_RESERVATIONS 1024

void storage_prog_1(struct svc_req *, SVCXPRT *);

static bool_t is_reserved[MAX_RESERVATIONS];
static u_int reservation_count;

u_int *count_blocks_1_svc(u_int bytes, struct svc_req *request) {
  static u_int result;
  result = bytes / 512 + (bytes % 512 != 0);
  return &result;
}

reservation *reserve_1_svc(u_int bytes, struct svc_req *request) {
  static reservation result;
  u_int index = reservation_count++ % MAX_RESERVATIONS;
  is_reserved[index] = TRUE;
  /* A fixed time differs from the port's, however fast the test runs. */
  result = (reservation){FIRST_ID + index, *count_blocks_1_svc(bytes, request), 1000000000};
  return &result;
}

bool_t *release_1_svc(reservation_id id, struct svc_req *request) {
  static bool_t result;
  result = id - FIRST_ID < MAX_RESERVATIONS && is_reserved[id - FIRST_ID];
  if (result) is_reserved[id - FIRST_ID] = FALSE;
  return &result;
}

int main(void) {
  struct sockaddr_in address = {AF_INET, htons(4000), {htonl(INADDR_LOOPBACK)}};
  int fd = socket(AF_INET, SOCK_STREAM, 0);
  if (bind(fd, (struct sockaddr *)&address, sizeof address) || listen(fd, 16)) return 1;
  svc_register(svctcp_create(fd, 0, 0), STORAGE_PROG, STORAGE_V1, storage_prog_1, 0);
  puts("listening");
  fflush(stdout);
  svc_run();
  return 1;
}
