import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { emitModules, runStrictTsc } from "../../interop-tests/testing/strict-tsc.ts";
import { loadTestSchema } from "./testing/compile.ts";

const declareProgram = (procedures: string) => `program P { version V { ${procedures} } = 1; } = 9;`;

const DEFINITIONS = `
  enum single { ONLY = -1 }; enum flags { A = 1, B = 2 }; enum wide { a, b, c, d, e, f, g, h, i, j, k };
  struct empty {}; struct flat { hyper x; bool y; single z; }; struct link { link *next; };
  struct entry { string name<>; entry *next; }; struct tree { tree children<>; tree *left; int n; };
  union by_bool switch (bool on) { case TRUE: hyper n; default: void; };
  union by_single switch (single tag) { case ONLY: void; default: int unreachable; };
  union by_wide switch (wide tag) { case a: int n; default: flat other; };
  union by_open switch (flags tag) { case A: int *n; default: entry *rest; };
  union by_int switch (short tag) { case 0: empty none; case 1: int many<>; default: void; };
  union only_default switch (int tag) { default: int n; };
  union wide_default switch (wide tag) { default: void; };
  typedef string text<>; typedef opaque blob<>; typedef opaque nothing[0];
  typedef int *maybe; typedef maybe *twice; typedef entry *entries; typedef hyper pair[2];`;
const ELEMENTS = `int unsigned char u_short hyper uint64_t bool float double quadruple netobj des_block netbuf
  authsys_parms single flags wide empty flat link entry tree by_bool by_single by_wide by_open by_int only_default
  wide_default text blob nothing maybe twice entries pair custom`.split(/\s+/);
const CONTAINERS = ["%", "%<>", "%[2]", "%[0]", "%<0>", "*%"];
const EXTERN = 'extern custom from "custom";';

function declareContainers(element: string, index: number): string {
  const members = CONTAINERS.map((container, i) => `${element} ${container.replace("%", `m${index}_${i}`)};`);
  return `${members.map((member) => `typedef ${member}`).join(" ")}
    struct s${index} { ${members.join(" ")} };
    union u${index} switch (int tag) { ${members.map((member, i) => `case ${i}: ${member}`).join(" ")} default: void; };
    typedef s${index} structs${index}<>; typedef u${index} unions${index}<>;`;
}

const SOURCES: Record<string, [source: string, service?: string]> = {
  blank: [""],
  constants: ['const A = -1; const B = 0xffffffffffffffff; const C = "c"; const D = -9223372036854775808;'],
  enumeration: ["enum e { A = 0 };"],
  emptyStruct: ["struct s {};"],
  voidProcedure: [declareProgram("void F(void) = 1;")],
  scalarProcedure: [
    declareProgram("hyper F(string, bool) = 1; void G(char) = 2;"),
    "service P { oneway G; }",
  ],
  unusedExtern: ["", EXTERN],
  externProcedure: [declareProgram("custom F(custom) = 1;"), EXTERN],
  externArgument: [declareProgram("void F(custom) = 1;"), EXTERN],
  containers: [
    DEFINITIONS +
      ELEMENTS.map(declareContainers).join("\n") +
      declareProgram(
        ELEMENTS.map(
          (type, i) => `s${i} F${i}(${type}, u${i}) = ${i}; ${type} G${i}(void) = ${i + 100};`,
        ).join("\n"),
      ),
    `${EXTERN} open flags;`,
  ],
};

test("minimal schemas, and every container of every type, pass strict tsc", () => {
  const custom = `import type { Codec } from "ics-rpc/xdr";
    export type custom = Date;
    export declare const xdr_custom: Codec<custom>;`;
  const modules = Object.entries(SOURCES)
    .flatMap(([name, [source, service]]) =>
      Object.entries(emitModules(name, loadTestSchema(source, service))),
    )
    .map(([name, code]) => [name, code.replaceAll('from "custom"', 'from "./custom.mjs"')]);
  expect(runStrictTsc({ custom, ...Object.fromEntries(modules) })).toEqual({ status: 0, output: "" });
});

test.each([
  ["README.md", "calc"],
  ["docs/getting-started.md", "store"],
])("the program in %s passes strict tsc", (path, name) => {
  const page = readFileSync(new URL(`../../${path}`, import.meta.url), "utf8");
  const [source, main] = ["c", "js"].map(
    (language) => page.split(new RegExp(`\`\`\`${language}\\s`))[1].split("```")[0],
  );
  expect(runStrictTsc({ main, ...emitModules(name, loadTestSchema(source)) })).toEqual({
    status: 0,
    output: "",
  });
});

test("call options accept an explicit undefined", () => {
  const main = `import { createNode } from "ics-rpc";
    import { V } from "./api.mjs";
    const options = { timeoutMs: undefined, signal: undefined, priority: undefined, auth: undefined, parent: undefined };
    const node = await createNode();
    const client = node.client(V, 1, options);
    await client.F(1, options);
    await client.F.message(1, { auth: { uid: undefined } });
    node.serve(V, { F: (n, context) => client.F(n, { parent: context, auth: context.auth }) });`;
  const schema = loadTestSchema(declareProgram("int F(int) = 1;"));
  expect(runStrictTsc({ main, ...emitModules("api", schema) })).toEqual({ status: 0, output: "" });
});
