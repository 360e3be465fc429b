import { expect, test } from "vitest";
import { createProject } from "../testing/icsgen.ts";

const SIMPLE_SOURCE = "program P { version V { int F(int) = 1; } = 1; } = 0x20000001;";

test("without -o the sample is printed, and nothing is written", () => {
  const { runIcsgen, listFiles } = createProject({ "a.x": SIMPLE_SOURCE });
  expect(runIcsgen("-Sc", "a.x").stdout).toMatch(/from "\.\/a\.ts";.*await v\.F\(0\)/s);
  expect(listFiles()).toEqual(["a.x"]);
});

test("a procedure whose result is extern or exponentially large is replaced by a comment", () => {
  const levels = Array.from({ length: 60 }, (_, i) => `struct s${i + 1} { s${i} a; s${i} b; };`).join("");
  const { runIcsgen } = createProject({
    "a.x": `typedef int s0; ${levels} program P { version V { s60 F(void) = 1; e G(void) = 2; int H(void) = 3; } = 1; } = 9;`,
    "a.svc": 'extern e from "./e.js";',
  });
  for (const flag of ["-Ss", "-Sc"]) {
    expect(runIcsgen(flag, "a.x", "a.svc").stdout).toMatch(/F is omitted.*G is omitted.*H\(\)/s);
  }
});
