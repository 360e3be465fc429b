/* One `everything` value, defined independently of the TypeScript sample: as an initializer and as assertions.
 * `main write` prints the value's bytes in hex. `main check` decodes hex from its input, and prints
 * each check that fails. */
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include "unit.h"

static char buffer[4096];

static everything sample = {
    .whole = {.lowest = INT32_MIN, .highest = UINT32_MAX, .bare = 7, .wide = -9007199254740993,
              .widest = UINT64_MAX - 1, .letter = 'x', .octet = 200, .small = -300, .port = 65535,
              .old = -5, .old_unsigned = 4000000000},
    .exact = {.i8 = -128, .u8 = 255, .i16 = -32768, .u16 = 40000, .i32 = -70000, .u32 = 3000000000,
              .i64 = INT64_MIN, .u64 = 0x0102030405060708},
    .real = {.single = -1.5f, .twice = 0.1, .negative_zero = -0.0, .endless = INFINITY,
             .fourfold = "\x3f\xff\x80\0\0\0\0\0\0\0\0\0\0\0\0\1"},
    .runs = {.fixed_bytes = "\1\2\3\4\5", .counted_bytes = {3, "\xff\0\x7f"}, .full = "twelve bytes",
             .accented = "Größe 日本 😀", .latin1 = "caf\xe9", .initials = "AB", .grid = {{1, 2}, {3, -4}},
             .ticks = {2, (quad_t[]){-1, 4294967296}}, .captions = {2, (caption[]){"", "abc"}}},
    .borrowed = {.cookie = {2, "\x0a\x0b"}, .key = {.c = "\1\2\3\4\5\6\7\x08"},
                 .address = {.maxlen = 16, .len = 3, .buf = "\7\x08\x09"}},
    .yes = TRUE,
    .now = EBB,
    .currents = {{.state = FLOOD, .by_enum_u.knots = 2.25}, {.state = SLACK}},
    .outcomes = {{.code = -1}, {.code = 0, .by_int_u.reason = "why"}, {.code = 9, .by_int_u.detail = 10}},
    .area = {.mask = 0xffffffff, .by_unsigned_u.corners = {11, 12}},
    .forecast = {.known = TRUE, .by_bool_u.trend = FLOOD},
    .present = &(int){0},
    .route = &(stop){.minute = 15, .next = &(stop){.minute = 45}},
    .tree = {.weight = 1, .right = &(branch){.weight = 2, .left = &(branch){.weight = 3}}},
};

#define CHECK(condition) ((condition) || puts(#condition))
#define SAME_BYTES(bytes, literal) (memcmp(bytes, literal, sizeof literal - 1) == 0)

static void check_fields(const everything *v) {
  CHECK(v->whole.lowest == INT32_MIN);
  CHECK(v->whole.highest == UINT32_MAX);
  CHECK(v->whole.bare == 7);
  CHECK(v->whole.wide == -9007199254740993);
  CHECK(v->whole.widest == UINT64_MAX - 1);
  CHECK(v->whole.letter == 'x');
  CHECK(v->whole.octet == 200);
  CHECK(v->whole.small == -300);
  CHECK(v->whole.port == 65535);
  /* libtirpc does not extend the sign of a long. */
  CHECK((int32_t)v->whole.old == -5);
  CHECK((uint32_t)v->whole.old_unsigned == 4000000000);

  CHECK(v->exact.i8 == -128);
  CHECK(v->exact.u8 == 255);
  CHECK(v->exact.i16 == -32768);
  CHECK(v->exact.u16 == 40000);
  CHECK(v->exact.i32 == -70000);
  CHECK(v->exact.u32 == 3000000000);
  CHECK(v->exact.i64 == INT64_MIN);
  CHECK(v->exact.u64 == 0x0102030405060708);

  CHECK(v->real.single == -1.5f);
  CHECK(v->real.twice == 0.1);
  CHECK(v->real.negative_zero == 0 && signbit(v->real.negative_zero));
  CHECK(v->real.endless == INFINITY);
  CHECK(SAME_BYTES(v->real.fourfold, "\x3f\xff\x80\0\0\0\0\0\0\0\0\0\0\0\0\1"));

  const sequences *runs = &v->runs;
  CHECK(SAME_BYTES(runs->fixed_bytes, "\1\2\3\4\5"));
  CHECK(runs->counted_bytes.counted_bytes_len == 3 &&
        SAME_BYTES(runs->counted_bytes.counted_bytes_val, "\xff\0\x7f"));
  CHECK(runs->no_bytes.no_bytes_len == 0);
  CHECK(strcmp(runs->full, "twelve bytes") == 0);
  CHECK(strcmp(runs->accented, "Größe 日本 😀") == 0);
  CHECK(strcmp(runs->latin1, "caf\xe9") == 0);
  CHECK(SAME_BYTES(runs->initials, "AB"));
  CHECK(runs->grid[0][0] == 1 && runs->grid[0][1] == 2 && runs->grid[1][0] == 3 && runs->grid[1][1] == -4);
  CHECK(runs->ticks.ticks_len == 2 && runs->ticks.ticks_val[0] == -1 && runs->ticks.ticks_val[1] == 4294967296);
  CHECK(runs->captions.captions_len == 2 && strcmp(runs->captions.captions_val[0], "") == 0 &&
        strcmp(runs->captions.captions_val[1], "abc") == 0);

  CHECK(v->borrowed.cookie.n_len == 2 && SAME_BYTES(v->borrowed.cookie.n_bytes, "\x0a\x0b"));
  CHECK(SAME_BYTES(v->borrowed.key.c, "\1\2\3\4\5\6\7\x08"));
  CHECK(v->borrowed.address.maxlen == 16);
  CHECK(v->borrowed.address.len == 3 && SAME_BYTES(v->borrowed.address.buf, "\7\x08\x09"));

  CHECK(v->yes == TRUE);
  CHECK(v->now == EBB);
  CHECK(v->currents[0].state == FLOOD && v->currents[0].by_enum_u.knots == 2.25);
  CHECK(v->currents[1].state == SLACK);
  CHECK(v->outcomes[0].code == -1);
  CHECK(v->outcomes[1].code == 0 && strcmp(v->outcomes[1].by_int_u.reason, "why") == 0);
  CHECK(v->outcomes[2].code == 9 && v->outcomes[2].by_int_u.detail == 10);
  CHECK(v->area.mask == 0xffffffff && v->area.by_unsigned_u.corners[0] == 11 &&
        v->area.by_unsigned_u.corners[1] == 12);
  CHECK(v->forecast.known == TRUE && v->forecast.by_bool_u.trend == FLOOD);

  CHECK(v->present && *v->present == 0);
  CHECK(!v->absent);
  CHECK(v->route && v->route->minute == 15 && v->route->next && v->route->next->minute == 45 &&
        !v->route->next->next);
  CHECK(!v->no_route);
  const branch *right = v->tree.right;
  CHECK(v->tree.weight == 1 && !v->tree.left);
  CHECK(right && right->weight == 2 && !right->right && right->left && right->left->weight == 3 &&
        !right->left->left && !right->left->right);
}

int main(int argc, char **argv) {
  XDR stream;
  if (strcmp(argv[1], "write") == 0) {
    xdrmem_create(&stream, buffer, sizeof buffer, XDR_ENCODE);
    if (!xdr_everything(&stream, &sample)) return 1;
    for (u_int i = 0; i < xdr_getpos(&stream); i++) printf("%02x", (unsigned char)buffer[i]);
    return 0;
  }
  u_int length = 0;
  while (length < sizeof buffer && scanf("%2hhx", &buffer[length]) == 1) length++;
  everything received = {0};
  xdrmem_create(&stream, buffer, length, XDR_DECODE);
  if (!xdr_everything(&stream, &received)) return 1;
  CHECK(xdr_getpos(&stream) == length);
  check_fields(&received);
  return 0;
}
