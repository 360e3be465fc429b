import { expect, test } from "vitest";
import { computeCallDigest } from "./call-digest.ts";

const LONGEST_ADDRESS = `udp://[${"ffff:".repeat(6)}255.255.255.255%${"e".repeat(15)}]:65535`;
const FIELDS = new Array(7).fill(0xffff_ffff);

test("each bit of each field, and each character of the address, changes the digest", () => {
  const digests = [computeCallDigest(LONGEST_ADDRESS, FIELDS)];
  for (const [index, field] of FIELDS.entries()) {
    for (let bit = 0; bit < 32; bit++)
      digests.push(computeCallDigest(LONGEST_ADDRESS, FIELDS.with(index, field ^ (1 << bit))));
  }
  for (let index = 0; index < LONGEST_ADDRESS.length; index++) {
    digests.push(computeCallDigest([...LONGEST_ADDRESS].with(index, "x").join(""), FIELDS));
    digests.push(computeCallDigest(LONGEST_ADDRESS.slice(0, index), FIELDS));
  }
  expect(new Set(digests).size).toBe(digests.length);
  expect(computeCallDigest(LONGEST_ADDRESS, [...FIELDS])).toBe(digests[0]);
});
