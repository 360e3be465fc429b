import { expect, test } from "vitest";
import { defineCodec } from "./index.ts";

test("decode rejects an input above the maximum length, and decodePrefix decodes its first value", () => {
  const int = defineCodec<number>(
    "int",
    (writer, value) => writer.int(value),
    (reader) => reader.int(),
  );
  const input = new Uint8Array(2 ** 31);
  expect(() => int.decode(input)).toThrow("input length 2147483648 exceeds the maximum of 2147483644 bytes");
  expect(int.decodePrefix(input)).toEqual({ value: 0, length: 4 });
});
