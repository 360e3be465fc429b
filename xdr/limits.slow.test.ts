import { expect, test } from "vitest";
import { Writer } from "./index.ts";

test("the maximum encoded length is 2 GiB minus 4 bytes", () => {
  // The operating system commits no memory for pages that are never written.
  const writer = new Writer();
  writer.reserve(2 ** 31 - 8);
  writer.int(1);
  expect(writer.length).toBe(2 ** 31 - 4);
  expect(() => writer.int(2)).toThrow("encoded length 2147483648 exceeds the maximum of 2147483644 bytes");
});
