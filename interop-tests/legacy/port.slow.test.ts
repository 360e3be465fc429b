// `replay` and `compare` against TypeScript ports of server.c: the correct one, and one for each planted bug.

import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { createTempFile, runIcsctl, startIcsctl } from "../../src/cli/testing/icsctl.ts";
import { describeWith, RPCGEN } from "../testing/peers.ts";
import { setUpPrograms } from "./testing/scenario.ts";

const IDL = ["legacy.x", "legacy.svc"].flatMap((file) => ["--idl", join(import.meta.dirname, file)]);
const PROCEDURES = ["NEGATE", "LABEL", "REVERSE", "WHOAMI", "NOTE", "TALLY", "FAIL"];

const BUGS = {
  "a wrong field": {
    handlers: {
      WHOAMI: (context) => {
        if (!context.auth) return context.refuseAuth();
        const { machinename, uid, gids } = context.auth;
        return { machine: machinename, uid, gid: uid, gids: [...gids] };
      },
    },
    replay: /^.*:12: LEGACY_V2.WHOAMI: result.gid: expected 100, actual 1000\n$/,
    compare: /^LEGACY_V2.WHOAMI\(\): result.gid: expected 100, actual 1000\n$/,
  },
  "a wrong status": {
    handlers: { FAIL: () => {} },
    replay: /^.*:10: LEGACY_V2.FAIL: status: expected SYSTEM_ERR, actual SUCCESS\n$/,
    compare: /^LEGACY_V2.FAIL\(\): status: expected SYSTEM_ERR, actual SUCCESS\n$/,
  },
  "a missing reply": {
    handlers: {
      NEGATE: (_, { signal }) => new Promise((resolve) => signal.addEventListener("abort", () => resolve(0))),
    },
    replay: /^.*:2: LEGACY_V2.NEGATE: status: expected SUCCESS, actual NO_REPLY .*\n$/,
    compare: /^LEGACY_V2.NEGATE\(0\): status: expected SUCCESS, actual NO_REPLY .*\n$/,
  },
  "a boundary bug": {
    handlers: { REVERSE: (bytes) => bytes.subarray(0, 1000).toReversed() },
    replay:
      /^.*:4: LEGACY_V2.REVERSE: result: expected .* \(8001 bytes\), actual .* \(1000 bytes\).*\n.*\(1048576 bytes\).*\n$/,
    compare:
      /^LEGACY_V2.REVERSE\("(01)+0\.\.\. \(2004 characters\)\): result: .* \(1001 bytes\), actual .* \(1000 bytes\).*\n$/,
  },
};

describeWith(RPCGEN, "a port of the C server", () => {
  const programs = setUpPrograms();

  async function runCompare(handlers, scheme = "tcp") {
    const servers = [await programs.C.startServer(), await programs.our.startServer(handlers)];
    return runIcsctl([
      "compare",
      ...servers.map((server) => server[scheme]),
      ...IDL,
      ...PROCEDURES.flatMap((name) => ["--procedure", name]),
      ...["--uid", "1000", "--gid", "100", "--timeout", "2000", "--values", "200"],
    ]);
  }

  /** Records the C client's calls to the C server, and replays them to a port. */
  async function runReplay(handlers, scheme = "tcp") {
    const path = join(dirname(createTempFile("empty", "")), "calls.jsonl");
    const target = (await programs.C.startServer())[scheme];
    const gateway = startIcsctl([
      "gateway",
      "--listen",
      `${scheme}://127.0.0.1:0`,
      "--to",
      target,
      ...IDL,
      "--record",
      path,
    ]);
    await programs.C.runClient(await gateway.nextLine());
    gateway.child.kill();
    await gateway.exited;
    const address = (await programs.our.startServer(handlers))[scheme];
    return runIcsctl(["replay", path, "--to", address, ...IDL, "--timeout", "2000"]);
  }

  test.each([
    ["tcp", "30014 calls"],
    ["udp", "12 calls"],
  ])("replay finds no difference in the correct port over %s", async (scheme, count) => {
    expect(await runReplay({}, scheme)).toMatchObject({
      status: 0,
      stdout: "",
      stderr: expect.stringContaining(count),
    });
  });

  test.each(Object.entries(BUGS))("replay finds %s", async (_, { handlers, replay }) => {
    expect(await runReplay(handlers)).toMatchObject({ status: 1, stdout: expect.stringMatching(replay) });
  });

  test.each(["tcp", "udp"])("compare finds no difference in the correct port over %s", async (scheme) => {
    const { status, stdout, stderr } = await runCompare({}, scheme);
    expect({ status, stdout }).toEqual({ status: 0, stdout: "" });
    expect(Number(/compared (\d+) calls/.exec(stderr)[1])).toBeGreaterThan(700);
  });

  test.each(Object.entries(BUGS))("compare finds %s", async (_, { handlers, compare }) => {
    expect(await runCompare(handlers)).toMatchObject({ status: 1, stdout: expect.stringMatching(compare) });
  });

  test("compare finds the overflow at INT_MIN, which random values would miss", async () => {
    expect((await runCompare({ NEGATE: (n) => -n })).stdout).toBe(
      "LEGACY_V2.NEGATE(-2147483648): status: expected SUCCESS, actual SYSTEM_ERR\n",
    );
  });
});
