import { expect, test } from "vitest";
import { createTempFile, runIcsctl } from "../../testing/icsctl.ts";

test("exits 0 for a rename, 1 with the source location and rule of a finding, and 2 for a failure", async () => {
  const old = createTempFile("old.x", "struct s { int a; };");
  const runBreaking = (file) => runIcsctl(["breaking", file, "--against", old]);
  expect(await runBreaking(createTempFile("new.x", "struct t { int b; };"))).toMatchObject({
    status: 0,
    stdout: "",
  });
  const wider = createTempFile("new.x", "struct s {\n  hyper a;\n};");
  expect(await runBreaking(wider)).toEqual({
    status: 1,
    stdout: `${wider}:2:9: type-changed: s.a was int, and is now hyper\n`,
    stderr: "1 breaking change\n",
  });
  expect(await runBreaking(createTempFile("new.x", "struct {"))).toMatchObject({ status: 2, stdout: "" });
});

test("an empty baseline exits 2", async () => {
  const result = await runIcsctl([
    "breaking",
    createTempFile("a.x", "typedef int t;"),
    "--against",
    createTempFile("b.x", ""),
  ]);
  expect(result).toMatchObject({
    status: 2,
    stderr: expect.stringContaining("the baseline has no definitions"),
  });
});
