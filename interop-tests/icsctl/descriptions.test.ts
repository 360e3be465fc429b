import { existsSync } from "node:fs";
import { join } from "node:path";
import { build } from "esbuild";
import { expect, test } from "vitest";
import { parseDescription } from "../../idl/description.ts";
import { parseSchema } from "../../idl/index.ts";
import { printDescription } from "../../idl/print.ts";
import { encodeSampleArguments } from "../../idl/samples/arguments.ts";
import { OWN_UNITS } from "../testing/own-units.ts";
import { expectRoundTrip, testDescriptions } from "./testing/descriptions.ts";

const addServiceFiles = (files: string[]) => [
  ...files,
  ...files.map((file) => file.replace(/\.x$/, ".svc")).filter(existsSync),
];

testDescriptions(OWN_UNITS.map(({ name, files }) => ({ name, files: addServiceFiles(files) })));

test("unusual declarations survive printing", () => {
  expectRoundTrip(
    parseSchema(`
      #undef RPC_HDR
      typedef string uint8_t<3>; typedef string path<9>; bytes path;
      enum e { TRUE = 5, LOW = -2147483648, RPC_HDR = 7 }; open e;
      namespace n { struct s { unsigned char long; signed char short; netobj many<>; des_block *key; }; }
      struct s { struct { int a; } inline; n::s other; netbuf address; s *next; };
      union u switch (e k) { case TRUE: case 9: int k; default: case LOW: path p; };
      union b switch (bool k) { case true: int x; case FALSE: void; };
      program P { version V {
        netobj A(string<4>, opaque[3], int *, u x<2>) = 1; des_block then(s *) = 2; void C(b) = 3;
      } = 1; } = 0xffffffff;
      service P { channel 9; oneway C; nosignal A; idempotent A, then; }`),
  );
});

test("a description has only reachable types, and no procedure that needs an extern", () => {
  const { programs } = parseSchema(`
    extern secret from "./secret.js"; struct holder { secret s; }; struct used { int a; }; typedef int idle;
    program P { version V { void A(holder) = 1; used B(void) = 2; } = 1; } = 1; service P { oneway A; }`);
  const described = parseDescription(printDescription(programs[0], programs[0].versions[0]), "V");
  expect(described.types.map(({ name }) => name)).toEqual(["used"]);
  expect(described.programs[0].versions[0].procedures.map(({ name }) => name)).toEqual(["B"]);
});

test("a template terminates for a recursive union, and fails for a type with no small value", () => {
  const createSample = (source: string) =>
    encodeSampleArguments([{ kind: "named", definition: parseSchema(source).types[0] }]);
  const tree = "union t switch (int k) { case 1: pair p; default: void; }; struct pair { t a; t b; };";
  expect(createSample(tree).toString("hex")).toBe("000000010000000000000000");
  expect(() => createSample("typedef int huge[4000000000];")).toThrow("cannot generate an argument template");
});

test("a bundle contains a description only if it imports the service", async () => {
  const bundleExport = async (name: string) => {
    const resolveDir = join(import.meta.dirname, "../legacy");
    const stdin = { contents: `export { ${name} } from "./legacy.gen.ts";`, resolveDir };
    const options = { bundle: true, write: false, format: "esm" } as const;
    return (await build({ ...options, external: ["ics-rpc/*"], stdin })).outputFiles[0].text;
  };
  expect(await bundleExport("LEGACY_V2")).toContain("struct identity {");
  expect(await bundleExport("xdr_identity")).not.toContain("struct identity {");
});
