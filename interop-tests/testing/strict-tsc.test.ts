import { expect, test } from "vitest";
import { runStrictTsc } from "./strict-tsc.ts";

test("strict tsc resolves the package's types, and applies the optional checks", () => {
  const { status, output } = runStrictTsc({
    wrong: 'import { XdrError } from "ics-rpc/xdr"; export const n: number = XdrError;',
    loose: "export const f = (x) => x;",
    indexed: "export const first: number = [1].slice()[0];",
    unused: "const unused = 1;",
    "declared.d": "export declare const value: Missing;",
  });
  expect(status).not.toBe(0);
  expect(output).toMatch(/wrong\.mts.*TS2322/);
  expect(output).toMatch(/loose\.mts.*TS7006/);
  expect(output).toMatch(/indexed\.mts.*TS2322/);
  expect(output).toMatch(/unused\.mts.*TS6133/);
  expect(output).toMatch(/declared\.d\.mts.*TS2304/);
});
