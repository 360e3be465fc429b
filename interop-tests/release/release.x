/* Every type, in every style of procedure. record.ts compiles this with the released icsgen. */
#include "../every-type/every-type.x"

typedef opaque block<>;
typedef string path_bytes<255>;
enum grade { GRADE_LOW = 1 };

program RELEASE_PROG {
  version RELEASE_V1 {
    everything ECHO_ALL(everything) = 1;
    block ECHO_BLOCK(block) = 2;
    string FORMAT(int a, unsigned int b, hyper c, unsigned hyper d, bool e, float f, double g, quadruple h,
                  string text<16>, path_bytes path, grade level) = 3;
    void LOG(string) = 4;
    void TOUCH(void) = 5;
    unsigned int GET_UID(void) = 6;
    string AWAIT_SIGNAL(void) = 7;
    int THROW(void) = 8;
    int UNSERVED(void) = 9;
  } = 1;
  version RELEASE_V2 { void PING(void) = 1; } = 2;
} = 0x20001003;

program SCALAR_PROG {
  version SCALAR_V1 {
    hyper ECHO_HYPER(hyper) = 1;
    unsigned hyper ECHO_UHYPER(unsigned hyper) = 2;
    bool ECHO_BOOL(bool) = 3;
    float ECHO_FLOAT(float) = 4;
    double ECHO_DOUBLE(double) = 5;
    quadruple ECHO_QUADRUPLE(quadruple) = 6;
    path_bytes ECHO_PATH(path_bytes) = 7;
    int ECHO_INT(int) = 8;
  } = 1;
} = 0x20001004;
