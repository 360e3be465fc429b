/* The service that the C programs and ours both speak. */
typedef opaque blob<>;

struct identity {
  string machine<255>;
  unsigned int uid;
  unsigned int gid;
  unsigned int gids<16>;
};

struct tally {
  unsigned int notes;
  unsigned int misplaced;
};

program LEGACY_PROG {
  version LEGACY_V2 {
    int NEGATE(int) = 1;
    string LABEL(string, int, hyper) = 2;
    blob REVERSE(blob) = 3;
    /* Refuses a caller without AUTH_SYS as too weak. */
    identity WHOAMI(void) = 4;
    /* Batched: never answered. Notes count up from 0. */
    void NOTE(unsigned int) = 5;
    tally TALLY(void) = 6;
    void FAIL(void) = 7;
  } = 2;
  version LEGACY_V3 {
    void PING(void) = 1;
  } = 3;
} = 0x20001101;
