import { randomBytes } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { runIcsctl, startIcsctl } from "../../src/cli/testing/icsctl.ts";
import { buildCPrograms } from "../legacy/testing/c-programs.ts";
import { TSHARK_OPTIONS } from "../nfs/testing/capture.ts";
import { createTempDirectory, GANESHA, startGanesha } from "../nfs/testing/processes.ts";
import { describeInNamespace, getNodeCommand, Namespace } from "../testing/namespace.ts";
import { RPCGEN } from "../testing/peers.ts";
import { writeCapture } from "./testing/write-capture.ts";

const WIRESHARK = { tshark: "tshark", editcap: "wireshark-common", mergecap: "wireshark-common" };
const LEGACY_IDL = ["--idl", `${import.meta.dirname}/../legacy`];

async function runPcap(path, ...flags) {
  const { status, stdout, stderr } = await runIcsctl(["pcap", path, ...flags]);
  expect(status, stderr).toBe(0);
  const calls = stdout
    .split("\n")
    .slice(0, -1)
    .map((line) => JSON.parse(line));
  return { calls, stdout, stderr };
}

/** Returns `PORT XID` for each call that tshark finds, and for each that it finds a reply to. */
async function listTsharkCalls(host, path) {
  const fields = ["tcp.srcport", "udp.srcport", "tcp.dstport", "udp.dstport", "rpc.msgtyp", "rpc.xid"];
  const output = await host.runChecked([
    ...["tshark", "-n", "-r", path, "-Y", "rpc", "-T", "fields", ...fields.flatMap((field) => ["-e", field])],
    ...[...TSHARK_OPTIONS, "rpc.dissect_unknown_programs:TRUE", "gui.max_tree_depth:5000"].flatMap(
      (option) => ["-o", option],
    ),
  ]);
  const [calls, replies] = [new Set(), new Set()];
  for (const line of output.trimEnd().split("\n")) {
    const [tcpSource, udpSource, tcpDestination, udpDestination, types, xids] = line.split("\t");
    for (const xid of xids.split(",").map(Number)) {
      if (types.startsWith("0")) calls.add(`${tcpSource || udpSource} ${xid}`);
      else replies.add(`${tcpDestination || udpDestination} ${xid}`);
    }
  }
  return { calls: [...calls].sort(), answered: [...calls.intersection(replies)].sort() };
}

function listCalls(calls) {
  const listKeys = (selected) =>
    selected.map(({ client, xid }) => `${client.split(":").at(-1)} ${xid}`).sort();
  return { calls: listKeys(calls), answered: listKeys(calls.filter(({ status }) => status !== "NO_REPLY")) };
}

/** Checks that converted and duplicated packets change no line, and that a cut capture has tshark's calls. */
async function checkEditedCaptures(host, path, stdout, ...flags) {
  const editedPath = `${path}.edited`;
  for (const command of [
    ["editcap", "-F", "nsecpcap", path, editedPath],
    ["editcap", "-F", "pcap", "-C", "14", "-L", "-T", "rawip", path, editedPath],
    ["mergecap", "-w", editedPath, path, path],
  ]) {
    await host.runChecked(command);
    expect((await runPcap(editedPath, ...flags)).stdout === stdout, command.join(" ")).toBe(true);
  }
  const originalCalls = listCalls((await runPcap(path)).calls).calls;
  for (const removedPackets of ["1-40", "60-63"]) {
    await host.runChecked(["editcap", path, editedPath, removedPackets]);
    const { calls } = listCalls((await runPcap(editedPath)).calls);
    const tsharkCalls = new Set((await listTsharkCalls(host, editedPath)).calls);
    // tshark does not search for a record boundary inside a segment, so it may find fewer calls.
    expect([...tsharkCalls.difference(new Set(calls))], removedPackets).toEqual([]);
    expect([...new Set(calls).difference(new Set(originalCalls))], removedPackets).toEqual([]);
  }
}

describeInNamespace({ ...GANESHA, ...WIRESHARK, "nfs-cp": "libnfs-utils" }, "libnfs and nfs-ganesha", () => {
  test("pcap finds tshark's calls, also in edited and truncated captures", async () => {
    const content = randomBytes(3_000_001);
    const directory = createTempDirectory({ source: content });
    const path = `${createTempDirectory({})}/nfs.pcapng`;
    const host = await Namespace.create();
    await startGanesha(host, directory);
    await writeCapture(host, path, async () => {
      await host.runChecked(["nfs-ls", `nfs://127.0.0.1${directory}`]);
      await host.runChecked(["nfs-cp", `${directory}/source`, `nfs://127.0.0.1${directory}/copy`]);
      await host.runChecked(["nfs-cp", `nfs://127.0.0.1${directory}/copy`, `${path}.copy`]);
    });

    const { calls, stdout } = await runPcap(path);

    expect(listCalls(calls)).toEqual(await listTsharkCalls(host, path));
    const writes = calls.filter(({ program, procedure }) => program === 100_003 && procedure === 7);
    expect(writes[0].argsHex.includes(content.subarray(0, 100_000).toHex())).toBe(true);
    expect(writes[0].auth).toMatchObject({ uid: 0 });
    await checkEditedCaptures(host, path, stdout);

    writeFileSync(path, readFileSync(path).subarray(0, 2_000_001));
    const truncated = await runPcap(path);
    expect(truncated.stderr).toContain("truncated");
    expect(truncated.calls.length).toBeGreaterThan(10);
    expect(truncated.calls.map(({ xid }) => xid)).toEqual(
      calls.slice(0, truncated.calls.length).map(({ xid }) => xid),
    );
  });
});

describeInNamespace({ ...RPCGEN, ...WIRESHARK }, "the legacy programs", () => {
  test("pcap finds tshark's calls over UDP and TCP, with a batch", async () => {
    const { directory, remove } = buildCPrograms();
    onTestFinished(remove);
    const path = `${directory}/legacy.pcapng`;
    const host = await Namespace.create();
    const server = host.spawn([`${directory}/server`]);
    const addresses = [await server.readLine(), await server.readLine()]
      .reverse()
      .map((line) => new URL(line));
    await writeCapture(host, path, async () => {
      for (const { protocol, port } of addresses)
        await host.runChecked([`${directory}/client`, protocol.slice(0, -1), port]);
    });

    const { calls, stdout, stderr } = await runPcap(path, ...LEGACY_IDL);

    const tshark = await listTsharkCalls(host, path);
    const tsharkKeys = new Set(tshark.calls);
    const isNote = ({ name }) => name === "LEGACY_V2.NOTE";
    // tshark misses some batched calls, at the boundaries of libtirpc's buffer. The next assertion covers them.
    const commonCalls = calls.filter((call) => !isNote(call) || tsharkKeys.has(listCalls([call]).calls[0]));
    expect(listCalls(commonCalls)).toEqual(tshark);
    const notes = calls.filter(isNote);
    expect(notes.map(({ args }) => args[0])).toEqual(Array.from({ length: 30_000 }, (_, index) => index));
    expect(calls[1]).toMatchObject({ name: "LEGACY_V2.NEGATE", args: [42], result: -42 });
    expect(calls[6]).toMatchObject({ status: "PROG_MISMATCH", low: 2, high: 3 });
    expect(stderr).toContain("2  LEGACY_V2.LABEL arguments that do not match the IDL");
    await checkEditedCaptures(host, path, stdout, ...LEGACY_IDL);

    const summary = await runIcsctl(["pcap", "--summary", ...LEGACY_IDL], { input: readFileSync(path) });
    expect(summary.stdout).toMatch(/^LEGACY_V2.LABEL +4 +2 +0 +\d/m);
    expect(summary.stdout).toMatch(/^LEGACY_V2.NOTE +30000 +0 +30000 +-/m);

    const closed = startIcsctl(["pcap", path]);
    await closed.nextLine();
    closed.child.stdout.destroy();
    expect(await closed.exited).toEqual([0, null]);

    const live = startIcsctl(["pcap"]);
    live.child.stdin.write(readFileSync(path));
    await live.nextLine();
    live.child.kill("SIGINT");
    for (let index = 1; index < calls.length; index++) await live.nextLine();
    expect(await live.exited).toEqual([130, null]);
  });

  test("pcap decodes an ICS session's calls, failures and one-way messages", async () => {
    const path = `${createTempDirectory({})}/ics.pcapng`;
    const host = await Namespace.create();
    await writeCapture(host, path, () =>
      host.runChecked(getNodeCommand(new URL("testing/ics-session.ts", import.meta.url))),
    );

    const { calls, stderr } = await runPcap(path, ...LEGACY_IDL);

    expect(calls).toMatchObject([
      {
        name: "LEGACY_V2.NEGATE",
        args: [42],
        result: -42,
        auth: { uid: 1000 },
        server: "ics://127.0.0.1:4000",
      },
      { name: "LEGACY_V2.NOTE", args: [7], status: "NO_REPLY" },
      { name: "LEGACY_V2.REVERSE", status: "SUCCESS" },
      { name: "LEGACY_V2.FAIL", status: "PROC_UNAVAIL" },
    ]);
    expect(calls[2].result).toEqual(calls[2].args[0]);
    expect(stderr).not.toMatch(/connections|calls|replies/);
  });
});
