import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { beforeAll, expect, test } from "vitest";
import type { CProgram } from "../../src/cli/icsctl/wirecheck/c-program.ts";
import { describeWith, RPCGEN } from "../testing/peers.ts";
import { xdr_everything } from "./every-type.gen.ts";
import { buildFieldsProgram, SAMPLE, SAMPLE_RECORDING } from "./sample.ts";

const encodeHex = (value) => Buffer.from(xdr_everything.encode(value)).toString("hex");

test("a value of every type has the bytes recorded from C", () => {
  const recorded = readFileSync(SAMPLE_RECORDING, "utf8").replace(/\s/g, "");
  expect(encodeHex(SAMPLE)).toBe(recorded);
  expect(xdr_everything.decode(Buffer.from(recorded, "hex"))).toStrictEqual(SAMPLE);
});

describeWith(RPCGEN, "a value of every type, field by field", () => {
  let program: CProgram;
  beforeAll(() => {
    program = buildFieldsProgram();
    return () => program[Symbol.dispose]();
  });
  const getFailedChecks = (value) =>
    execFileSync(program.path, ["check"], { input: encodeHex(value), encoding: "utf8" });

  test("C decodes each field that TypeScript encoded", () => {
    expect(getFailedChecks(SAMPLE)).toBe("");
  });

  test("TypeScript decodes each field that C encoded", () => {
    const hex = execFileSync(program.path, ["write"], { encoding: "utf8" });
    expect(xdr_everything.decode(Buffer.from(hex, "hex"))).toStrictEqual(SAMPLE);
  });

  test("the C check reports a field that differs", () => {
    expect(getFailedChecks({ ...SAMPLE, whole: { ...SAMPLE.whole, port: 80 } })).toBe(
      "v->whole.port == 65535\n",
    );
  });
});
