import { build } from "esbuild";
import { expect, test } from "vitest";
import { runStrictTsc } from "../../interop-tests/testing/strict-tsc.ts";
import { emitModule, isGenerated } from "./index.ts";
import { compileModule, loadTestSchema } from "./testing/compile.ts";

const COLLIDING_NAMES = `
  struct Error { int constructor; int then; };
  union Map switch (int type) { case 0: int set; case 1: Error value; };
  const Array = 1; const within = 2; const write_Error = 3; const xdr_class = 4; const undefined = 5;
  struct Uint8Array { opaque data<>; Map maps<>; };
  enum Writer { a, b, c, d, f, g, h, i, j, k, l };
  struct class { bool Array; bool error; int *function; };
  struct class_ { int x; };
  typedef class number;
  union Exclude switch (Writer w) { case a: void; default: number v; };
  union e switch (int v) { case -1: void; case 1: int n; };
  union loose switch (unsigned code) { case 0: int *n; case 1: case 2: void; default: string why<>; };
  struct link { link *next; };
  typedef int *maybe; typedef maybe *twice; typedef maybe many<>; typedef self *self;
  program P { version V { void then(void) = 1; short delete(class in, char, string) = 2; } = 1; } = 9;`;

const USE = `
  export const narrowed = (x: e): number => (x.v === 1 ? x.n : 0);
  export const byField = (x: loose): string => (x.why !== undefined ? x.why : "");
  export const good: e = { v: 1, n: 5 };
  // @ts-expect-error
  export const bad: e = { v: 1 };`;

test("colliding names and unusual unions pass strict tsc, as code and as declarations", () => {
  const schema = loadTestSchema(COLLIDING_NAMES);
  const modules = {
    code: emitModule(schema, { language: "ts" }) + USE,
    declarations: emitModule(schema, { language: "dts" }) + USE,
  };
  expect(runStrictTsc(modules)).toEqual({ status: 0, output: "" });
});

test("a name changes only where it is illegal or collides, and shadows nothing", async () => {
  const module = await compileModule(COLLIDING_NAMES);
  // biome-ignore lint/suspicious/noThenProperty: the field is named so on purpose
  const value = { data: new Uint8Array([1]), maps: [{ type: 1, value: { constructor: 1, then: 2 } }] };
  expect(module.xdr_Uint8Array.decode(module.xdr_Uint8Array.encode(value))).toEqual(value);
  expect([module.Array, module.within, module.xdr_class_.name, module.undefined_]).toEqual([
    1,
    2,
    "class_",
    5,
  ]);
  expect([module.xdr_class.name, module.xdr_class__, module.P]).toEqual(["class", 4, 9]);
  expect(Object.keys(module.V.procedures)).toEqual(["then_", "delete"]);
});

test("comments and string constants are escaped", async () => {
  const source = `// */ throw 1; /* @ts-nocheck \u2028 throw 2;\nconst A = "\`\${x}</script> é";`;
  const code = emitModule(loadTestSchema(source), { language: "ts" });
  expect(code).toContain("/**\n * *\\/ throw 1; /* \\@ts-nocheck\n");
  expect((await compileModule(source)).A).toBe(`\`\${x}</script> é`);
});

test("unused types and services are tree-shaken from a bundle", async () => {
  const contents = emitModule(loadTestSchema(COLLIDING_NAMES), { language: "js" });
  const { outputFiles } = await build({
    stdin: { contents: 'export { xdr_e } from "generated";' },
    bundle: true,
    write: false,
    format: "esm",
    external: ["ics-rpc/*"],
    plugins: [
      {
        name: "generated",
        setup(bundler) {
          bundler.onResolve({ filter: /^generated$/ }, ({ path }) => ({ path, namespace: "generated" }));
          bundler.onLoad({ filter: /./, namespace: "generated" }, () => ({ contents }));
        },
      },
    ],
  });
  expect(outputFiles[0].text.match(/^(?:function|var) \w+/gm)).toEqual([
    "var xdr_e",
    "function write_e",
    "function read_e",
  ]);
});

test("only the emitter's own output counts as generated", () => {
  const code = emitModule(loadTestSchema(""), { language: "dts" });
  expect([code, `\ufeff${code}`, `// mine\n${code}`, ""].map(isGenerated)).toEqual([
    true,
    true,
    false,
    false,
  ]);
});
