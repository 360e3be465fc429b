/* The values that take the most heap for each byte on the wire, in each kind of container. */
typedef opaque block<>;
typedef string text<>;
typedef int integers<>;

struct level1 { int value; };
struct level2 { level1 inner; };
struct level3 { level2 inner; };
struct level4 { level3 inner; };
typedef level4 *optional;

union choice switch (int kind) {
case 0:
  void;
case 1:
  int value;
};

struct link { link *next; };
struct tree { tree children<>; };

typedef block opaque_array<>;
typedef text string_array<>;
typedef integers array_array<>;
typedef level4 struct_array<>;
typedef choice union_array<>;
typedef optional optional_array<>;
typedef link *linked_list;

program MEMORY_PROG {
  version MEMORY_V1 {
    block ECHO(block) = 1;
    block READ_SHARED(unsigned int size) = 2;
    block READ_FRESH(unsigned int size) = 3;
    /* Each returns the number of elements. */
    int COUNT_OPAQUES(opaque_array) = 10;
    int COUNT_STRINGS(string_array) = 11;
    int COUNT_ARRAYS(array_array) = 12;
    int COUNT_STRUCTS(struct_array) = 13;
    int COUNT_UNIONS(union_array) = 14;
    int COUNT_OPTIONALS(optional_array) = 15;
    int COUNT_LINKS(linked_list) = 16;
    int COUNT_CHILDREN(tree) = 17;
  } = 1;
} = 0x20001005;
