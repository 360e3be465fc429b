import { deepStrictEqual } from "node:assert";
import { existsSync, readFileSync } from "node:fs";
import * as fc from "fast-check";
import { OWN_UNITS } from "../interop-tests/testing/own-units.ts";
import { Arbitraries } from "../src/cli/icsctl/values/arbitraries.ts";
import {
  applyEdits,
  catchExpectedError,
  createEditsArbitrary,
  defineFuzzTest,
  type Edit,
  runWithTimeout,
} from "../src/testing/fuzz.ts";
import { parseDescription } from "./description.ts";
import { Layout } from "./emit/layout.ts";
import { loadTestSchema } from "./emit/testing/compile.ts";
import { CompileError } from "./index.ts";
import { getFields, printDescription } from "./print.ts";
import type { Schema } from "./schema.ts";
import { loadCodecs } from "./testing/load.ts";

const DIALECT = `#define N 4
#define TWICE(x) ((x) * 2)
#if defined(N) && N > 1
const A = TWICE(N) << 1;
#else
const A = 1;
#endif
%#define C 3
const S = "text";
namespace n { enum e { X, Y = A + 1, Z = Y }; }
typedef string name<A>;
typedef opaque none[0];
typedef int *maybe;
struct s { struct { none a; maybe *b; } in; union switch (e k) { case X: s *c; default: void; } u; name d<C>; };
program P { version V { s F(name, e) = 1; void G(void) = 2; } = 1; } = 0x20000001;`;
const DIALECT_SERVICE = "service P { channel 9; oneway G; idempotent F; nosignal F; }\nopen e;\nbytes name;";

const readOptionalFile = (path: string) => (existsSync(path) ? readFileSync(path, "utf8") : "");
const UNITS = OWN_UNITS.map(({ files: [file] }) => [
  readOptionalFile(file),
  readOptionalFile(file.replace(/x$/, "svc")),
]);

const WORDS =
  `struct union enum typedef const switch case default void unsigned int hyper bool float quadruple
  char string opaque program version namespace service channel oneway open bytes extern from TRUE netbuf
  __proto__ constructor toString then class value length Uint8Array Object undefined NaN Array r w j v i eval await
  xdr_s s e none`.split(/\s+/);
const NUMBERS = "0 1 -1 2 08 0x 1e5 64 65537 2147483648 4294967295 4294967296 0xffffffffffffffffff".split(
  " ",
);
const OTHERS = [
  ..."{}()<>[];:,=*-+/%#\"'\\\n\r\0\ufeff\u2028\ud800",
  ...["/*", "*/", "//", "::", "<<", "##", "[0]", "<>", "/** */ */", '"./a.js"', 'extern s from "m";'],
  ...["if", "ifdef", "elif", "else", "endif", "define", "undef", 'include "a.x"'].map(
    (word) => `\n#${word} `,
  ),
];

/** An arbitrary token mutation, or a grammar-preserving one that replaces names, numbers or whole lines. */
const CHANGE = fc.oneof(
  fc.record({
    over: fc.constant("tokens"),
    changes: createEditsArbitrary(fc.constantFrom(...WORDS, ...NUMBERS, ...OTHERS)),
  }),
  fc.record({ over: fc.constant("names"), changes: createEditsArbitrary(fc.constantFrom(...WORDS)) }),
  fc.record({ over: fc.constant("identifiers"), changes: createEditsArbitrary(fc.constantFrom(...WORDS)) }),
  fc.record({ over: fc.constant("numbers"), changes: createEditsArbitrary(fc.constantFrom(...NUMBERS)) }),
  fc.record({
    over: fc.constant("lines"),
    changes: createEditsArbitrary(fc.constantFrom(...DIALECT.split("\n"))),
  }),
);

function applyChanges(text: string, { over, changes }: { over: string; changes: Edit<string>[] }): string {
  if (over === "lines") return applyEdits(text.split("\n"), changes).join("\n");
  if (over === "tokens") return applyEdits(text.match(/\w+\s*|\S\s*/g) ?? [], changes).join("");
  const pattern = over === "numbers" ? /\b\d\w*/g : /\b[a-z_]\w*/gi;
  return changes.reduce((current, { kind, at, from, piece }) => {
    const found = current.match(pattern) ?? [];
    const target = at % found.length;
    const word = kind === "copy" ? found[from % found.length] : piece;
    const isTarget = (old: string, index: number) =>
      over === "identifiers" ? old === found[target] : index === target;
    let index = 0;
    return current.replace(pattern, (old) => (isTarget(old, index++) ? word : old));
  }, text);
}

async function getOutcome(compile: () => Schema): Promise<string> {
  const schema = catchExpectedError(compile, CompileError);
  if (schema instanceof CompileError) return "rejected";
  const codecs = loadCodecs(schema);
  const layout = new Layout(schema.types);
  const isLarge = ({ type }) => layout.getMinBytes(type) > 4096 || (type.fixed && type.size > 4096);
  if (schema.types.some((each) => each.kind === "extern" || getFields(each).some(isLarge))) return "loaded";
  const arbitraries = new Arbitraries(schema);
  for (const { definition, codec, json } of codecs) {
    const [value] = await fc.sample(arbitraries.createArbitrary(definition), { seed: 1, numRuns: 1 });
    runWithTimeout(() => {
      deepStrictEqual(codec.decode(codec.encode(value)), value);
      deepStrictEqual(json.parse(json.stringify(value)), value);
    });
  }
  return "round-tripped";
}

const outcomes = ["rejected", "round-tripped"];
const units = fc.oneof(fc.constantFrom(...UNITS), fc.constant([DIALECT, DIALECT_SERVICE]));

defineFuzzTest(
  "a mutated .x file is rejected, or generates a module that round-trips",
  { cases: 120, outcomes },
  async () => [
    fc.tuple(units, CHANGE).map(([[source, service], change]) => [applyChanges(source, change), service]),
    ([source, service]) => getOutcome(() => loadTestSchema(source, service)),
  ],
);

defineFuzzTest(
  "a mutated .svc file is rejected, or generates a module that round-trips",
  { cases: 80, outcomes },
  async () => [
    fc
      .tuple(
        units.filter(([, service]) => service !== ""),
        CHANGE,
      )
      .map(([[source, service], change]) => [source, applyChanges(service, change)]),
    ([source, service]) => getOutcome(() => loadTestSchema(source, service)),
  ],
);

defineFuzzTest(
  "a mutated description is rejected, or generates a module that round-trips",
  { cases: 80, outcomes },
  async () => {
    const texts = [...UNITS, [DIALECT, DIALECT_SERVICE]]
      .flatMap(([source, service]) => loadTestSchema(source, service).programs)
      .flatMap((program) => program.versions.map((version) => printDescription(program, version)));
    return [
      fc.tuple(fc.constantFrom(...texts), CHANGE).map(([text, change]) => applyChanges(text, change)),
      (text) => getOutcome(() => parseDescription(text, "peer")),
    ];
  },
);

const NAMES = fc.constantFrom(
  ...WORDS.slice(WORDS.indexOf("__proto__")),
  "json_s",
  "s_",
  "s_e",
  "items",
  "n",
  "p",
);
const SHAPES = fc.constantFrom("@", "@", "@", "*@", "*@", "@<>", "@<2>", "@<0>", "@[0]", "@[2]");
const BUILT_INS = ["int", "unsigned hyper", "bool", "float", "u_char", "quadruple", "netobj"];

/**
 * Four types with arbitrary mutual references, and with names that collide with the emitter's identifiers.
 */
const INTERDEPENDENT_TYPES = fc.uniqueArray(NAMES, { minLength: 4, maxLength: 4 }).chain((types) => {
  const type = fc.oneof(fc.constantFrom(...types), fc.constantFrom(...BUILT_INS));
  const declaration = fc.oneof(
    { weight: 5, arbitrary: fc.tuple(type, SHAPES).map((parts) => parts.join(" ")) },
    { weight: 1, arbitrary: fc.constantFrom("opaque @[0]", "opaque @[3]", "opaque @<>", "string @<5>") },
  );
  const fields = fc
    .uniqueArray(fc.tuple(NAMES, declaration), { minLength: 1, maxLength: 3, selector: ([name]) => name })
    .map((all) => all.map(([name, text]) => `${text.replace("@", name)};`));
  const definition = fc.oneof(
    declaration.map((text) => `typedef ${text};`),
    fields.map((all) => `struct @ { ${all.join(" ")} };`),
    fc.tuple(fc.constantFrom("int", "bool"), NAMES, fields).map(([tag, name, all]) => {
      const arms = all.map((field, index) => `${["case 1", "default", "case 0"][index]}: ${field}`);
      return `union @ switch (${tag} ${name}) { ${arms.sort().join(" ")} };`;
    }),
    NAMES.map((member) => `enum @ { ${member} = 1 };`),
  );
  const program = fc
    .tuple(NAMES, type, type)
    .map(
      ([name, result, argument]) =>
        `program P { version V { ${result} ${name}(${argument}) = 1; } = 1; } = 9;`,
    );
  const definitions = types.map((name) => definition.map((text) => text.replace("@", name)));
  return fc.tuple(...definitions, program).map((lines) => lines.join("\n"));
});

defineFuzzTest(
  "interdependent types are rejected, or generate a module that round-trips",
  { cases: 120, outcomes },
  async () => [INTERDEPENDENT_TYPES, (source) => getOutcome(() => loadTestSchema(source))],
);
