/* Benchmarks rpcgen XDR routines on libtirpc. Usage: `main TYPE FILE COUNT`, where FILE contains COUNT encoded
 * values. Responds to each input line `NAME MS` with a `Timing` of implementation.ts, as JSON. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "codecs.h"

static const struct codec *codec;
static char input[1 << 24], output[1 << 20];
static struct sample { char *bytes; u_int length; void *value; } *samples;
static int sample_count;
static void *scratch;

static void check_condition(int condition, const char *action) {
  if (condition) return;
  fprintf(stderr, "libtirpc failed to %s\n", action);
  exit(1);
}

static u_int run_xdr_routine(enum xdr_op op, char *buffer, u_int size, void *object) {
  XDR stream;
  xdrmem_create(&stream, buffer, size, op);
  check_condition(codec->xdr(&stream, object), op == XDR_ENCODE ? "encode" : "decode");
  return xdr_getpos(&stream);
}

static void encode_into_buffer(struct sample *sample) {
  run_xdr_routine(XDR_ENCODE, output, sizeof output, sample->value);
}

/* `volatile` prevents dead-code elimination of the copy. */
static void encode_and_allocate(struct sample *sample) {
  u_int size = run_xdr_routine(XDR_ENCODE, output, sizeof output, sample->value);
  void *volatile result = malloc(size);
  memcpy(result, output, size);
  free(result);
}

static void decode_value(struct sample *sample) {
  memset(scratch, 0, codec->size);
  run_xdr_routine(XDR_DECODE, sample->bytes, sample->length, scratch);
  xdr_free(codec->xdr, scratch);
}

static double get_time_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1e9 + now.tv_nsec;
}

static double measure_ns(void (*operation)(struct sample *), double duration_ms) {
  double start = get_time_ns(), elapsed;
  long count = 0;
  do {
    long batch = 1 + count / 8;
    for (long i = 0; i < batch; i++)
      for (int j = 0; j < sample_count; j++) operation(&samples[j]);
    count += batch;
    elapsed = get_time_ns() - start;
  } while (elapsed < duration_ms * 1e6);
  return elapsed / count / sample_count;
}

int main(int argc, char **argv) {
  codec = find_codec(argv[1]);
  FILE *file = fopen(argv[2], "rb");
  check_condition(file != NULL, "open the input file");
  char *position = input, *end = input + fread(input, 1, sizeof input, file);
  sample_count = atoi(argv[3]);
  samples = calloc(sample_count, sizeof *samples);
  scratch = malloc(codec->size);
  for (int i = 0; i < sample_count; i++) {
    void *value = calloc(1, codec->size);
    u_int length = run_xdr_routine(XDR_DECODE, position, end - position, value);
    u_int written = run_xdr_routine(XDR_ENCODE, output, sizeof output, value);
    check_condition(written == length && memcmp(position, output, length) == 0, "re-encode the input to identical bytes");
    samples[i] = (struct sample){position, length, value};
    position += length;
  }
  check_condition(position == end, "decode the whole input file");

  for (double duration_ms; scanf("%*s %lf", &duration_ms) == 1; fflush(stdout)) {
    printf("{\"encodeInto\":[%f],", measure_ns(encode_into_buffer, duration_ms));
    printf("\"encode\":[%f],", measure_ns(encode_and_allocate, duration_ms));
    printf("\"decode\":[%f]}\n", measure_ns(decode_value, duration_ms));
  }
  return 0;
}
