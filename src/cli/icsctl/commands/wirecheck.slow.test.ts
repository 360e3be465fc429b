import { expect, test } from "vitest";
import { describeWith, RPCGEN } from "../../../../interop-tests/testing/peers.ts";
import { createTempFile, runIcsctl } from "../../testing/icsctl.ts";

describeWith(RPCGEN, "icsctl wirecheck", () => {
  const createConditionalSource = (macro) =>
    createTempFile("t.x", `#ifdef ${macro}\ntypedef int t;\n#else\ntypedef hyper t;\n#endif\n`);

  test("passes -U to both icsgen and rpcgen", async () => {
    const result = await runIcsctl([
      "wirecheck",
      createConditionalSource("RPC_HDR"),
      "-U",
      "RPC_HDR",
      "--values",
      "7",
    ]);
    expect(result).toMatchObject({
      status: 0,
      stdout: expect.stringMatching(/^7 values of 1 types/),
      stderr: "",
    });
  });

  test("accepts a lowercase %#define as a size", async () => {
    const file = createTempFile("t.x", "%#define maxlen 3\nstruct t { int a[maxlen]; };\n");
    expect(await runIcsctl(["wirecheck", file, "--values", "2"])).toMatchObject({ status: 0, stderr: "" });
  });

  test("reads a service file from standard input", async () => {
    const file = createTempFile("t.x", "enum t { A = 1 };\n");
    const result = await runIcsctl(["wirecheck", file, "/dev/stdin", "--values", "2"], {
      input: "/* t */ open t;",
    });
    expect(result).toMatchObject({ status: 0, stderr: "" });
  });

  test("exits 2 if there is no type to check", async () => {
    const result = await runIcsctl(["wirecheck", createTempFile("t.x", "const N = 1;\n")]);
    expect(result).toMatchObject({ status: 2, stderr: expect.stringContaining("no type to check") });
  });

  test("exits 1 if a type differs", async () => {
    // Only C's preprocessor defines this macro.
    const result = await runIcsctl(["wirecheck", createConditionalSource("__STDC_HOSTED__")]);
    expect(result).toMatchObject({ status: 1, stdout: expect.stringContaining("1 of 1 types differ") });
  });
});
