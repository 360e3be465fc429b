struct quotient {
  int whole;
  int remainder;
};

union division switch (bool ok) {
case TRUE:
  quotient result;
case FALSE:
  string reason<80>;
};

program CALC_PROG {
  version CALC_V1 {
    int ADD(int a, int b) = 1;
    /* Returns the quotient and remainder, or an error reason if divisor is 0. */
    division DIVIDE(int dividend, int divisor) = 2;
    /* Prints a line on the server. */
    void LOG(string line) = 3;
  } = 1;
} = 0x20000001;
