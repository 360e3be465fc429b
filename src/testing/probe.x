/* The services that the tests of the call path use. */
typedef opaque blob<>;
typedef blob blobs<>;

typedef unsigned int priorities<>;

program PROBE_PROG {
  version PROBE_V1 {
    int ADD(int a, int b) = 1;
    blob ECHO(blob) = 2;
    blobs ECHO_ALL(blobs) = 3;
    /* Each test gives it the behaviour that it needs. */
    int WORK(int) = 4;
    void NOTE(int) = 5;
    void TOUCH(void) = 6;
    int READ(int) = 7;
    int COMMIT(int) = 8;
    priorities BOUNCE(unsigned int depth) = 9;
    string GREET(string name<16>) = 10;
    void STORE(blob) = 11;
  } = 1;
} = 0x20001001;

program SIDE_PROG {
  version SIDE_V2 { int WORK(int) = 1; } = 2;
  version SIDE_V3 { int WORK(int) = 1; } = 3;
  version SIDE_V4 { int WORK(int) = 1; } = 4;
} = 0x20001002;
