import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { BUILT_IN_STRUCTS, BUILT_IN_TYPES } from "../../../../idl/check/built-ins.ts";
import { loadSchema } from "../../../../idl/index.ts";
import { describeWith, RPCGEN } from "../../../../interop-tests/testing/peers.ts";
import { runCrossCheck } from "./cross-check.ts";
import { listMismatches } from "./report.ts";

const directory = mkdtempSync(join(tmpdir(), "ics independence's-"));
afterAll(() => rmSync(directory, { recursive: true }));

function saveSource(name, source) {
  writeFileSync(join(directory, name), source);
  return join(directory, name);
}

const selectByPass = (header, xdr = "") => `\n#ifdef RPC_HDR\n${header}\n#else\n${xdr}\n#endif\n`;
const getFailedTypes = (check) => listMismatches(check).map(({ type }) => type);

describeWith(RPCGEN, "preprocessing", () => {
  saveSource("header.x", "typedef hyper included;");
  saveSource("xdr.x", "typedef int included;");
  const files = [
    saveSource(
      "passes.x",
      `struct member { int key; ${selectByPass("int count;")} int value; };
      union arm switch (int tag) { case 0: int a; ${selectByPass("case 1: hyper b;")} default: void; };
      ${selectByPass("typedef string bound<9>;", "typedef string bound<2>;")}
      ${selectByPass("#define LENGTH 3", "#define LENGTH 2")} typedef int macro[LENGTH];
      ${selectByPass('#include "header.x"', '#include "xdr.x"')}
      ${selectByPass("const N = 3;", "const N = 2;")} typedef int constant[N];
      enum kind { FIRST, ${selectByPass("SECOND,")} THIRD };
      union enumerator switch (kind tag) { case THIRD: int a; default: void; };
      ${selectByPass("enum code { OFF, ON };", "typedef int code;")} typedef int replaced_enum[ON];
      ${selectByPass("%#define M 3", "const M = 2;")} typedef int header_define[M];
      ${selectByPass("%#define K 2", "%#define K 1")} typedef int xdr_define[K];
      ${selectByPass("struct header_only { int a; };", "struct routine_only { hyper a; };")}
      ${selectByPass("const J = 3;", "%#define J 2")} typedef int redefined[J];
      struct event { struct clock_ticks when; };`,
    ),
  ];
  const defines = ["clock_ticks=unsigned hyper"];

  test("agrees with rpcgen wherever its passes differ", async () => {
    const check = await runCrossCheck({ files, defines }, loadSchema(files, { defines }));
    expect(listMismatches(check)).toEqual([]);
    expect(new Set(check.roundTrips.map(({ type }) => type)).size).toBe(16);
  });

  test.each([
    [
      "RPC_HDR in both passes",
      { defines: [...defines, "RPC_HDR"] },
      "arm bound included macro member redefined xdr_define",
    ],
    [
      "RPC_HDR in neither pass",
      { defines: [...defines, "ON=1"], undefines: ["RPC_HDR"] },
      "constant enumerator header_define",
    ],
  ])("a compiler with %s is reported", async (_, options, expected) => {
    const check = await runCrossCheck({ files, defines }, loadSchema(files, options));
    expect(getFailedTypes(check).sort().join(" ")).toBe(expected);
  });

  test("a dependency on a host macro is reported", async () => {
    const files = [saveSource("host.x", "#ifdef __linux__\ntypedef int t;\n#else\ntypedef hyper t;\n#endif")];
    expect(getFailedTypes(await runCrossCheck({ files }, loadSchema(files)))).toEqual(["t"]);
  });

  test("a preprocessor error is quoted", async () => {
    const files = [saveSource("error.x", "#ifdef __GNUC__\n#error unsupported\n#endif\ntypedef int t;")];
    await expect(runCrossCheck({ files }, loadSchema(files))).rejects.toThrow(/#error unsupported/);
  });
});

describeWith(RPCGEN, "built-in types", () => {
  const aliases =
    "signed,signed int,signed short,unsigned,short int,long int,hyper int,long long,unsigned long long int";
  const names = [...BUILT_IN_TYPES.keys(), ...BUILT_IN_STRUCTS.keys(), ...aliases.split(",")];
  let failedTypes: string[];

  /** Returns the next wider integer for a type under 32 bits, and otherwise a type of a different wire size. */
  function getWrongType(name) {
    const type = BUILT_IN_TYPES.get(name);
    if (type?.kind === "int" && type.bits < 32) return type.bits === 8 ? "short" : "int";
    const isFourBytes = type ? type.kind === "int" || type.kind === "float" : !/hyper|long long/.test(name);
    return isFourBytes ? "hyper" : "int";
  }

  beforeAll(async () => {
    const createSource = (getInjectedType) =>
      names
        .map(
          (name, index) =>
            `struct intact${index} { ${name} a; ${name} b<2>; ${name} *c; }; typedef ${getInjectedType(name)} injected${index};`,
        )
        .join("\n");
    const files = [
      saveSource(
        "rpcgen.x",
        createSource((name) => name),
      ),
    ];
    const schema = loadSchema([saveSource("icsgen.x", createSource(getWrongType))]);
    failedTypes = getFailedTypes(await runCrossCheck({ files }, schema, { valuesPerType: 20 }));
  });

  test.each(names)("%s agrees with libtirpc, and an injected difference is reported", (name) => {
    expect(failedTypes).not.toContain(`intact${names.indexOf(name)}`);
    expect(failedTypes).toContain(`injected${names.indexOf(name)}`);
  });
});
