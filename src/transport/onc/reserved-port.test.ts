import { existsSync, readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { describeIf } from "../../../interop-tests/testing/peers.ts";
import { startPair } from "../../testing/nodes.ts";
import { openWithReservedPort, parseDenylist } from "./reserved-port.ts";
import { startRole } from "./testing/processes.ts";
import { getPort, TCP, UDP } from "./testing/wire.ts";

const UNPRIVILEGED_PORT_START_PATH = "/proc/sys/net/ipv4/ip_unprivileged_port_start";
const allowsUnprivilegedBind =
  !existsSync(UNPRIVILEGED_PORT_START_PATH) ||
  Number(readFileSync(UNPRIVILEGED_PORT_START_PATH, "utf8")) < 1024;

test("the denylist has one port on each line, and comments", () => {
  expect([...parseDenylist("# 600 to 1024\n631\t# cups\n 873\n\n99x\n993#imaps")]).toEqual([631, 873, 993]);
});

test("every allowed port from 600, and then from 512, is tried before an ephemeral port", async () => {
  const path = "/etc/bindresvport.blacklist";
  const deniedPorts = parseDenylist(existsSync(path) ? readFileSync(path, "utf8") : "");
  const listPorts = (low: number, high: number) =>
    Array.from({ length: high - low + 1 }, (_, index) => low + index).filter(
      (port) => !deniedPorts.has(port),
    );
  const triedPorts: number[] = [];
  await openWithReservedPort(2049, async (port) => {
    triedPorts.push(port);
    if (port !== 0) throw new AggregateError([{ code: "ECONNREFUSED" }, { code: "EADDRNOTAVAIL" }]);
  });
  const highPorts = listPorts(600, 1023);
  expect(new Set(triedPorts.splice(0, highPorts.length))).toEqual(new Set(highPorts));
  expect(triedPorts.pop()).toBe(0);
  expect(new Set(triedPorts)).toEqual(new Set(listPorts(512, 599)));
});

describe.each([TCP, UDP])("a call to $listen", (options) => {
  const startPortEchoPair = (app = {}) =>
    startPair({ WORK: (_n, { peer }) => getPort(peer.address) }, options, app);

  describeIf(process.getuid?.() === 0, "be root", "a privileged call", () => {
    test("uses a reserved source port", async () => {
      expect(await (await startPortEchoPair()).probe.WORK(0)).toBeLessThan(1024);
    });
  });

  describeIf(
    !allowsUnprivilegedBind,
    "sysctl net.ipv4.ip_unprivileged_port_start=1024",
    "an unprivileged call",
    () => {
      test("uses an ephemeral source port", async () => {
        expect(
          await startRole("unprivileged", (await startPortEchoPair()).address).readOutput(),
        ).toBeGreaterThan(1023);
      });
    },
  );

  test("uses an ephemeral source port with reservedPort: false", async () => {
    expect(await (await startPortEchoPair({ reservedPort: false })).probe.WORK(0)).toBeGreaterThan(1023);
  });
});
