/* Every type and every way to compose one that rpcgen compiles. */

const LABEL_BYTES = 12;

enum tide { EBB = -1, SLACK = 0, FLOOD = 0x7fffffff };

struct integers {
	int lowest;
	unsigned int highest;
	unsigned bare;
	hyper wide;
	unsigned hyper widest;
	char letter;
	unsigned char octet;
	short small;
	unsigned short port;
	long old;
	unsigned long old_unsigned;
};

struct sized {
	int8_t i8;
	uint8_t u8;
	int16_t i16;
	uint16_t u16;
	int32_t i32;
	uint32_t u32;
	int64_t i64;
	uint64_t u64;
};

struct reals {
	float single;
	double twice;
	double negative_zero;
	float endless;
	quadruple fourfold;
};

typedef string caption<LABEL_BYTES>;
typedef int pair[2];

struct sequences {
	opaque fixed_bytes[5];
	opaque counted_bytes<8>;
	opaque no_bytes<>;
	caption full;
	string accented<>;
	string latin1<>;
	char initials[2];
	pair grid[2];
	hyper ticks<3>;
	caption captions<>;
};

struct library {
	netobj cookie;
	des_block key;
	netbuf address;
};

union by_enum switch (tide state) {
case EBB:
case FLOOD:
	double knots;
case SLACK:
	void;
};

union by_int switch (int code) {
case -1:
	void;
case 0:
	caption reason;
default:
	unsigned hyper detail;
};

union by_unsigned switch (unsigned int mask) {
case 0xffffffff:
	pair corners;
default:
	void;
};

union by_bool switch (bool known) {
case TRUE:
	tide trend;
case FALSE:
	void;
};

struct stop {
	unsigned int minute;
	stop *next;
};

struct branch {
	int weight;
	branch *left;
	branch *right;
};

struct everything {
	integers whole;
	sized exact;
	reals real;
	sequences runs;
	library borrowed;
	bool yes;
	tide now;
	by_enum currents[2];
	by_int outcomes[3];
	by_unsigned area;
	by_bool forecast;
	int *present;
	int *absent;
	stop *route;
	stop *no_route;
	branch tree;
};
