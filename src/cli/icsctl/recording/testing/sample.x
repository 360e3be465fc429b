/* The IDL of sample-v1.jsonl. */
struct entry {
  string name<16>;
  unsigned hyper size;
  bool hidden;
};
typedef entry *optional_entry;

program CALC {
  version CALC_V1 {
    int ADD(int, int) = 1;
    double NEGATE(double) = 2;
    optional_entry FIND(entry) = 3;
    void RESET(void) = 4;
    void LOG(string) = 5;
  } = 1;
} = 0x20000001;
