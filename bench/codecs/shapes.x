/* Additional types for the codec workloads. Compiled together with bench.x. */

enum action { IDLE = 0, MOVE = 1, RENAME = 2, RESIZE = 3, LOCK = 4 };

struct point {
	int x;
	int y;
};

union event switch (action what) {
case IDLE:
	void;
case MOVE:
	point to;
case RENAME:
	string title<64>;
case RESIZE:
	unsigned hyper size;
case LOCK:
	bool exclusive;
};

typedef event events<>;

struct mapping {
	unsigned int prog;
	unsigned int vers;
	unsigned int port;
	mapping *next;
};

typedef mapping *mappings;

typedef int readings<>;

struct token {
	opaque verifier[8];
	opaque cookie<32>;
};

typedef token tokens<>;
