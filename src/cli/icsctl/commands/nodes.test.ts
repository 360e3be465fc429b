import { once } from "node:events";
import { type AddressInfo, createServer } from "node:net";
import { expect, onTestFinished, test } from "vitest";
import { ICS_LOOPBACK, startNode } from "../../../testing/nodes.ts";
import { createTempFile, runIcsctl } from "../../testing/icsctl.ts";

test("nodes reports each member's state, from a clustertab and from a node's view", async () => {
  const live = await startNode({ listen: [ICS_LOOPBACK, "tcp://"] });
  const closed = await startNode({ listen: [ICS_LOOPBACK] });
  const unresponsive = createServer((socket) => socket.on("error", () => {}).resume());
  await once(unresponsive.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void unresponsive.close());
  const addresses = [
    ...live.addresses,
    closed.addresses[0],
    `ics://127.0.0.1:${(unresponsive.address() as AddressInfo).port}`,
    "memory://other",
  ];
  const clustertab = createTempFile("tab", addresses.map((address, id) => `${id} ${address}`).join("\n"));
  const observer = await startNode({ listen: [ICS_LOOPBACK], clustertab });
  await closed.close();
  const [json, table] = await Promise.all([
    runIcsctl(["nodes", "--clustertab", clustertab, "--json"]),
    runIcsctl(["nodes", observer.addresses[0]]),
  ]);
  const expected = ["up", "up", "down", "down", "unknown"];
  const { members } = JSON.parse(json.stdout);
  expect(members.map(({ state }) => state)).toEqual(expected);
  expect(members[2].reason).toContain("ECONNREFUSED");
  expect(table.stdout.match(/(up|down|unknown)$/gm)).toEqual(expected);
  expect(table.stderr).toMatch(/^node 2: .*\nnode 3: .*\nnode 4: /);
  expect([json.status, table.status]).toEqual([0, 0]);
});
