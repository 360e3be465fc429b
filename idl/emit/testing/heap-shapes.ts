// Types whose decoded size is measured. Each shape is an array `t` of many copies of one element.

const FIELD_COUNTS = [100, 300, 1020, 1021];
const declareFields = (count: number) =>
  Array.from({ length: count }, (_, index) => `int f${index};`).join(" ");

const DEFINITIONS = `
  struct one { int a; };
  struct nested { one a; };
  struct mixed { int a; unsigned b; hyper c; double d; bool e; nested f; };
  ${FIELD_COUNTS.map((count) => `struct wide${count} { ${declareFields(count)} };`).join(" ")}
  struct shadowing { int valueOf; };
  struct wide_shadowing { int valueOf; ${declareFields(200)} };
  union choice switch (int tag) { case 0: void; case 1: hyper h; case 2: wide100 w; case 3: one *o; };
  struct node { int a; node *next; };
  struct bare { bare *next; };
  struct tree { tree *left; tree *right; };
  struct branch { branch children<>; };
  typedef node *list;
  typedef bare *bare_list;
  typedef int ints<>;
  typedef int pair[2];
  typedef string text<>;
  typedef opaque blob<>;
  typedef opaque handle[16];
  typedef mixed *maybe_mixed;
  typedef double *maybe_double;
  typedef maybe_double sparse[2];
  typedef maybe_double *boxed;
`;

const createFields = (count: number) =>
  Object.fromEntries(Array.from({ length: count }, (_, index) => [`f${index}`, index]));
const createNodes = (length: number) => Array.from({ length }, (_, a) => ({ a }));
const mixed = { a: 1, b: 2 ** 32 - 1, c: 2n ** 62n, d: 0.5, e: true, f: { a: { a: 1 } } };
const leaf = { left: null, right: null };

/** Each entry has the shape's name, its element type and one element value. */
export const SHAPES: [string, string, unknown][] = [
  ["small ints", "int", 1],
  ["the least int", "int", -(2 ** 31)],
  ["large unsigned ints", "unsigned", 2 ** 32 - 1],
  ["doubles", "double", 0.5],
  ["hypers", "hyper", 2n ** 62n],
  ["bools", "bool", true],
  ["quadruples", "quadruple", new Uint8Array(16)],
  ["fixed opaques", "handle", new Uint8Array(16)],
  ...[0, 1, 2, 12, 13, 256, 257, 5000].map((length) => [
    `ASCII strings of ${length}`,
    "text",
    "a".repeat(length),
  ]),
  ...[1, 40, 5000].flatMap((length) => [
    [`two-byte strings of ${length}`, "text", "€".repeat(length)],
    [`strings of ${length} and one two-byte character`, "text", `${"a".repeat(length)}€`],
    [`strings of ${length} invalid bytes`, "text", "\udcff".repeat(length)],
  ]),
  ...[0, 4, 64, 65, 4000].map((length) => [`opaques of ${length}`, "blob", new Uint8Array(length)]),
  ["empty arrays", "ints", []],
  ["short arrays", "ints", [1]],
  ["fixed arrays", "pair", [1, 2]],
  ["nested structs", "nested", { a: { a: 1 } }],
  ["mixed structs", "mixed", mixed],
  ...FIELD_COUNTS.map((count) => [`structs of ${count} fields`, `wide${count}`, createFields(count)]),
  ["wide object literals", "wide_shadowing", { valueOf: 1, ...createFields(200) }],
  ["structs that are object literals", "shadowing", { valueOf: 1 }],
  ["void arms", "choice", { tag: 0 }],
  ["scalar arms", "choice", { tag: 1, h: 2n ** 62n }],
  ["struct arms", "choice", { tag: 2, w: createFields(100) }],
  ["optional arms", "choice", { tag: 3, o: { a: 1 } }],
  ["absent optionals", "maybe_mixed", null],
  ["present optionals", "maybe_mixed", mixed],
  ["optional doubles", "sparse", [0.5, null]],
  ["boxed optionals", "boxed", { value: 0.5 }],
  ...[0, 1, 18, 5000].map((length) => [`lists of ${length}`, "list", createNodes(length)]),
  ...[1, 2].map((length) => [`non-empty lists of ${length}`, "node", createNodes(length)]),
  ["lists of links alone", "bare_list", [{}]],
  ["binary trees", "tree", { left: { left: leaf, right: leaf }, right: leaf }],
  ["recursive arrays", "branch", { children: [{ children: [{ children: [] }] }] }],
];

/** Defines the array of shape `index` as the type `t<index>`. */
export const SOURCE =
  DEFINITIONS + SHAPES.map(([, type], index) => `typedef ${type} t${index}<>;`).join("\n");
