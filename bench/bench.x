/* A small file service: the types and calls that every benchmark suite shares. */

enum kind { REG = 1, DIR = 2, LNK = 5 };

struct stamp {
	unsigned int seconds;
	unsigned int nanos;
};

struct attr {
	kind type;
	unsigned int mode;
	unsigned int nlink;
	unsigned int uid;
	unsigned int gid;
	unsigned hyper size;
	unsigned hyper used;
	unsigned hyper fsid;
	unsigned hyper fileid;
	stamp atime;
	stamp mtime;
	stamp ctime;
};

struct entry {
	unsigned hyper fileid;
	string name<255>;
	attr *attrs;
	opaque handle<64>;
};

struct listing {
	entry entries<>;
	bool eof;
};

struct samples {
	double values<>;
};

typedef string word<>;

struct words {
	word items<>;
};

typedef opaque blob<>;

program BENCH {
	version BENCH_V1 {
		attr TOUCH(attr) = 1;
		listing LIST(unsigned int) = 2;
		unsigned int PUT(blob) = 3;
		void NOTE(attr) = 4;
		blob GET(unsigned int) = 5;
		/* Returns the number of NOTE messages handled since the previous NOTED call. */
		unsigned int NOTED(void) = 6;
		/* Busy-waits on the server. The argument is the duration in microseconds. */
		void SPIN(unsigned int) = 7;
	} = 1;
} = 0x20000777;
