import { expect, test } from "vitest";
import { createChannelTransport } from "../transport/channels/transport.ts";
import { loadClustertabMembership, parseClustertab } from "./clustertab.ts";

const parseText = (createClustertab: string) =>
  parseClustertab(createClustertab, "clustertab", createChannelTransport().checkAddress);

test.each([
  "1 ics://alpha:7001\n2 ics://[::1]:7002\n",
  "\ufeff# nodes\r\n\r\n 1\tICS://Alpha:7001  # the first\r\n02   ics://[::1]:7002",
  "1\u00a0alpha:7001\r2 [::1]:7002\r",
])("%j lists the same two nodes", (createClustertab) => {
  expect(parseText(createClustertab)).toEqual([
    { id: 1, address: "ics://alpha:7001" },
    { id: 2, address: "ics://[::1]:7002" },
  ]);
});

test.each([
  ["1 a:1\n\none b:2", "clustertab:3: expected a node number and an address"],
  ["1", "clustertab:1: expected a node number and an address"],
  ["1 a:1 b:2", "clustertab:1: expected a node number and an address"],
  ["1 a", "clustertab:1: address ics://a has no port"],
  ["1 a:99999", 'clustertab:1: invalid address "ics://a:99999"'],
  [
    "4294967296 a:1",
    "clustertab:1: invalid node number 4294967296: expected an integer from 0 to 2147483647",
  ],
  ["1 a:1\n1 b:2", "clustertab:2: node 1 is already on line 1"],
  ["1 a:1\n2 A:1", "clustertab:2: ics://a:1 is already on line 1"],
  ["# nothing", "clustertab: the clustertab lists no node"],
  [Buffer.from("1 a:1", "utf16le").toString(), "save it as UTF-8"],
])("%j is rejected", (createClustertab, message) => {
  expect(() => parseText(createClustertab)).toThrow(message);
});

test.each([
  ["UNIX:///srv/MyApp.sock", "unix:///srv/MyApp.sock"],
  ["unix://@MyApp", "unix://@MyApp"],
  ["Memory://MyApp", "memory://MyApp"],
  ["TCP://Alpha:1", "tcp://alpha:1"],
  ["[FE80::1%Lan0]:1", "ics://[fe80::1%Lan0]:1"],
])("%s is normalized to %s", (createClustertab, address) => {
  expect(parseClustertab(`1 ${createClustertab}`, "clustertab", () => {})).toEqual([{ id: 1, address }]);
});

test("paths that differ only in case are different addresses", () => {
  expect(parseClustertab("1 unix:///a\n2 unix:///A", "clustertab", () => {})).toHaveLength(2);
});

test("an infinite file is rejected at the size limit", async () => {
  await expect(loadClustertabMembership("/dev/zero", 1, () => {})).rejects.toThrow("more than 32 MiB");
});

test("a clustertab may list at most 65,536 nodes", () => {
  const createClustertab = (count: number) =>
    Array.from({ length: count }, (_, id) => `${id} n${id}:1`).join("\n");
  expect(parseText(createClustertab(65_536))).toHaveLength(65_536);
  expect(() => parseText(createClustertab(65_537))).toThrow(
    "clustertab:65537: the clustertab lists more than 65536 nodes",
  );
});
