/* The program that the RPCSEC_GSS tests call, in C and in TypeScript. */
typedef opaque echo_bytes<>;
typedef string echo_name<>;

program ECHO_PROG {
  version ECHO_V1 {
    echo_bytes ECHO(echo_bytes) = 1;
    int ADD(int, int) = 2;
    /* Returns the caller's principal, or the empty string. */
    echo_name WHOAMI(void) = 3;
  } = 1;
} = 0x20000a15;
