import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, afterEach, expect, test, vi } from "vitest";
import { loadSchema } from "../../../../idl/index.ts";
import { describeWith, RPCGEN } from "../../../../interop-tests/testing/peers.ts";
import { runCrossCheck } from "./cross-check.ts";
import { formatCrossCheck } from "./report.ts";

const directory = mkdtempSync(join(tmpdir(), "ics-cross-check-"));
afterAll(() => rmSync(directory, { recursive: true }));
afterEach(() => vi.unstubAllEnvs());

function saveSource(name, source) {
  writeFileSync(join(directory, name), source);
  return join(directory, name);
}

/** Passing rpcgen a different source from icsgen's simulates a bug in icsgen. */
function checkSources(icsgenSource, rpcgenSource = icsgenSource, options = {}) {
  return runCrossCheck(
    { files: [saveSource("rpcgen.x", rpcgenSource)] },
    loadSchema([saveSource("icsgen.x", icsgenSource)]),
    options,
  );
}

test("the error for a missing C compiler includes the install command", async () => {
  vi.stubEnv("PATH", directory);
  await expect(checkSources("typedef int n;")).rejects.toThrow(/^cc is not installed.*apt-get install gcc/);
});

describeWith(RPCGEN, "the cross-check", () => {
  test.each([
    ["reads fewer bytes", "typedef hyper t;", "typedef int t;", "C decoded only 4 of icsgen's 8 bytes"],
    ["needs more bytes", "typedef int t;", "typedef hyper t;", "C could not decode icsgen's bytes"],
    [
      "has a lower bound",
      "typedef string t<9>;",
      "typedef string t<2>;",
      "C could not decode icsgen's bytes",
    ],
    [
      "uses a narrower integer",
      "typedef int t;",
      "typedef short t;",
      "C re-encoded the value as different bytes",
    ],
  ])("fails if C %s", async (_, icsgenSource, rpcgenSource, problem) => {
    const report = formatCrossCheck(await checkSources(icsgenSource, rpcgenSource, { seed: 7 }));
    expect(report).toContain(`t (seed 7): ${problem}`);
    expect(report).toMatch(/\n {2}value: {2}.+\n {2}icsgen: [\da-f]{8}/);
    expect(report).toMatch(/\n1 of 1 types differ/);
  });

  test("generates the same values for the same seed, and different values for another seed", async () => {
    const getRoundTrips = async (seed) =>
      (await checkSources("typedef hyper t<>;", undefined, { seed })).roundTrips;
    expect(await getRoundTrips(1)).toEqual(await getRoundTrips(1));
    expect(await getRoundTrips(1)).not.toEqual(await getRoundTrips(2));
  });

  test.each([
    [
      "C text that needs a missing header",
      '%#include "gone.h"\n%#define N M+1\nconst M = 2; typedef int t[N];',
    ],
    ["its own int64_t", "typedef hyper int64_t; struct t { int64_t n; };"],
    ["names reserved in C", "struct netbuf { int linux; }; struct t { netbuf static; int errno; };"],
    [
      "names reserved in TypeScript",
      "struct class { int __proto__; }; union t switch (int v) { case 0: class v; };",
    ],
    [
      "use before definition",
      "struct t { u a; l b; }; typedef n *l; struct n { int v; l next; }; typedef int u;",
    ],
    [
      "names reserved by rpcgen",
      `struct t { version program; int version; }; typedef int version;
       program P { version V { t GET(version) = 1; } = 1; } = 9;`,
    ],
    ["a duplicate definition", "typedef int t; typedef int t;"],
    ["a BOM and CRLF", "\ufeff%/* C */\r\nstruct t {\r\n int a; // note\r\n};\r\n"],
    ["nested optionals", "typedef int *a; typedef a *b; struct t { b *c; };"],
    [
      "an optional list",
      "struct n { int v; n *next; }; typedef n *l; struct t { l *maybe; n first; n some<2>; };",
    ],
    ["libtirpc's own types", "struct t { authsys_parms a; opaque_auth b; netbuf c; rpcprog_t d; };"],
  ])("passes a file with %s", async (_, source) => {
    expect(formatCrossCheck(await checkSources(source))).toMatch(/^\d+00 values of \d types round-tripped/);
  });

  test("passes a string that the service file declares as bytes", async () => {
    const files = [saveSource("name.x", "typedef string name<>;"), saveSource("name.svc", "bytes name;")];
    expect(formatCrossCheck(await runCrossCheck({ files }, loadSchema(files)))).toMatch(
      /^100 values of 1 types round-tripped/,
    );
  });

  test("quotes rpcgen's error if rpcgen rejects a file", async () => {
    await expect(checkSources("struct t { struct { int a; } inner; };")).rejects.toThrow(
      /^rpcgen could not compile.*struct \{ int a; \} inner/s,
    );
  });

  test("quotes cc's error if cc rejects rpcgen's output", async () => {
    await expect(checkSources("union t switch (int v) { case 0: void; case 1: t again; };")).rejects.toThrow(
      /^cc could not build.*again/s,
    );
  });
});
