import { expect, test } from "vitest";
import { loadTestSchema } from "../emit/testing/compile.ts";

const ENUM = "enum e { A, B }; union u switch (e k) { case A: u a; case B: u b; default: void; };";

test.each(["union u switch (bool k) { case TRUE: u a; case FALSE: u b; default: void; };", ENUM])(
  "a default arm that no value selects does not terminate a recursive union: %s",
  (source) => expect(() => loadTestSchema(source)).toThrow("type 'u' contains itself: u -> u"),
);

test("a default arm that some value selects terminates a recursive union", () => {
  expect(loadTestSchema(ENUM, "open e;").types).toHaveLength(2);
  expect(loadTestSchema(ENUM.replace("A, B", "A, B, C")).types).toHaveLength(2);
});
