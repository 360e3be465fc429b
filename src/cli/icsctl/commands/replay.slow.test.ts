import { execFileSync } from "node:child_process";
import { createSocket } from "node:dgram";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer, type Socket } from "node:net";
import { expect, onTestFinished, test } from "vitest";
import { parseSchema } from "../../../../idl/index.ts";
import { startNode } from "../../../testing/nodes.ts";
import { createTempFile, runIcsctl } from "../../testing/icsctl.ts";
import { loadServices } from "../schema/load-module.ts";

const SOURCE = `
typedef opaque handle<64>;
program P { version V {
  handle OPEN(string) = 1;
  string READ(handle) = 2;
  void NOTE(int) = 3;
  int COUNT(void) = 4;
  int UID(void) = 5;
} = 1; } = 0x20001401;`;

async function startServer(scheme = "tcp", overrides = {}) {
  const [service] = await loadServices(parseSchema(SOURCE));
  const node = await startNode({ listen: [`${scheme}://127.0.0.1:0`] });
  const state = { noteCount: 0, peers: [] };
  node.serve(
    { ...service, procedures: { ...service.procedures, NOTE: { ...service.procedures.NOTE, oneway: true } } },
    {
      OPEN: (name) => Buffer.from(name),
      READ: (handle) => Buffer.from(handle).toString(),
      NOTE: () => void state.noteCount++,
      COUNT: () => state.noteCount,
      UID: (context) => {
        state.peers.push(context.peer.address);
        return context.auth?.uid ?? -1;
      },
      ...overrides,
    },
  );
  return { address: node.addresses[0], state, node };
}

function createCall(procedure, args, result, fields = {}) {
  return { program: 0x20001401, version: 1, procedure, args, status: "SUCCESS", result, ...fields };
}

function runReplay(calls, address, options = [], idl = ["--idl", createTempFile("p.x", SOURCE)]) {
  const input = calls.map((call) => `${JSON.stringify(call)}\n`).join("");
  return runIcsctl(["replay", "-", "--to", address, ...idl, ...options], { input });
}

/** Parses the report with Expat. */
function readJunit(path) {
  const script = `import sys, json, xml.etree.ElementTree as tree
print(json.dumps([[case.get("name"), *[text for each in case for text in (each.tag, each.text)]]
  for case in tree.parse(sys.argv[1]).iter("testcase")]))`;
  return JSON.parse(execFileSync("python3", ["-c", script, path], { encoding: "utf8" }));
}

test.each(["tcp", "udp", "ics"])("over %s, handles and order carry across clients", async (scheme) => {
  const notes = Array(2000).fill(createCall(3, [1], undefined, { client: "b", status: "NO_REPLY" }));
  const calls = [
    createCall(1, ["notes.txt"], "07", { client: "a" }),
    ...notes,
    createCall(4, [], notes.length, { client: "a" }),
    createCall(2, ["07"], "notes.txt", { client: "c" }),
  ];
  expect(await runReplay(calls, (await startServer(scheme)).address, ["--map", "handle"])).toMatchObject({
    status: 0,
    stdout: "",
    stderr: "replayed 2003 calls (2000 with no recorded reply to compare): 0 differences\n",
  });
});

test("each client keeps its connection and credential, and the least recently used one is closed", async () => {
  const { address, state } = await startServer();
  const uids = Array.from({ length: 300 }, (_, index) => [0, index + 1]).flat();
  const calls = uids.map((uid) =>
    createCall(5, [], uid, {
      client: `c${uid}`,
      auth: { stamp: 0, machinename: "m", uid, gid: 1, gids: [] },
    }),
  );
  expect(await runReplay(calls, address)).toMatchObject({ status: 0, stdout: "" });
  expect(new Set(state.peers.filter((_, index) => index % 2 === 0)).size).toBe(1);
  expect(new Set(state.peers.slice(0, 510)).size).toBe(256);
});

test("without IDL, bytes are compared", async () => {
  const calls = [createCall(4, undefined, undefined, { argsHex: "", resultHex: "00000009" })];
  expect(await runReplay(calls, (await startServer()).address, [], [])).toMatchObject({
    status: 1,
    stdout:
      '<stdin>:1: program 536876033 version 1 procedure 4: resultHex: expected "00000009", actual "00000000"\n',
  });
});

test("a missing reply to the first call is a difference, and the replay continues", async () => {
  const calls = [createCall(3, [1]), createCall(4, [], 1)];
  const { status, stdout } = await runReplay(calls, (await startServer()).address, ["--timeout", "500"]);
  expect(stdout).toMatch(/^<stdin>:1: V.NOTE: status: expected SUCCESS, actual NO_REPLY .*\n$/);
  expect(status).toBe(1);
});

test.each([
  ["a call", createCall(4, [], 0)],
  ["a one-way call", createCall(3, [1], undefined, { status: "NO_REPLY" })],
])("%s to a socket that never replies is a failure, also in the JUnit report", async (_, call) => {
  const socket = createSocket("udp4").bind(0, "127.0.0.1");
  onTestFinished(() => void socket.close());
  await once(socket, "listening");
  const junit = createTempFile("report.xml", "");
  const address = `udp://127.0.0.1:${socket.address().port}`;
  const { status, stderr } = await runReplay([call], address, ["--timeout", "100", "--junit", junit]);
  expect(stderr).toContain(`${address} is unreachable`);
  expect(status).toBe(2);
  expect(readJunit(junit).at(-1)).toEqual(["icsctl replay", "error", expect.stringContaining("unreachable")]);
});

test("a recording without replies is a failure", async () => {
  const calls = [createCall(3, [1], undefined, { status: "NO_REPLY" })];
  expect(await runReplay(calls, (await startServer("tcp")).address)).toMatchObject({
    status: 2,
    stderr: expect.stringContaining("no reply to compare"),
  });
});

test("a missing socket, an invalid address and an empty recording are failures", async () => {
  const address = `unix://${createTempFile("a", "")}.sock`;
  for (const [calls, target, message] of [
    [[createCall(4, [], 0)], address, "is unreachable"],
    [[createCall(4, [], 0)], "nonsense", "invalid address"],
    [[], address, "the recording contains no call"],
  ])
    expect(await runReplay(calls, target)).toMatchObject({
      status: 2,
      stderr: expect.stringContaining(message),
    });
});

test("output is bounded and the JUnit report is well-formed, whatever the server returns", async () => {
  const text = "]]></failure>&\"'\0\x1b[2J\r\n\x85\ufffe\uffff\udcff\u202e";
  // The lengths put a truncation inside a surrogate pair.
  const results = [text, `a${"😀".repeat(100_000)}`, "😀".repeat(100_000)];
  let callCount = 0;
  const { address } = await startServer("tcp", { READ: () => results[callCount++] ?? text });
  const junit = createTempFile("report.xml", "");
  const calls = [...Array(500).fill(createCall(2, ["00"], "")), createCall(4, [], 0)];
  const { status, stdout } = await runReplay(calls, address, ["--junit", junit]);
  expect(status).toBe(1);
  expect(stdout.length).toBeLessThan(10_000);
  expect(stdout.replaceAll("\n", "")).not.toMatch(/[\p{Cc}\p{Bidi_Control}]/u);
  expect(stdout).toContain("V.READ: 450 more differences not shown");
  expect(readJunit(junit)).toEqual([
    ["V.READ", "failure", expect.stringContaining("]]></failure>&")],
    ["V.COUNT"],
  ]);
});

test.each([
  ["drops a connection is a difference, and the replay reconnects", false, 1],
  ["exits is a difference, and then a failure", true, 2],
])("a server that %s", async (_, shouldExit, expectedStatus) => {
  let connectionCount = 0;
  const { node } = await startServer("tcp", {
    READ: () => {
      if (shouldExit) listener.close();
      latestSocket.destroy();
      return "";
    },
  });
  let latestSocket: Socket;
  const listener = createServer((socket) => {
    connectionCount++;
    latestSocket = socket;
    node.accept(socket);
  }).listen(0, "127.0.0.1");
  onTestFinished(() => void listener.close());
  await once(listener, "listening");
  const calls = [createCall(4, [], 0), createCall(2, ["00"], ""), createCall(4, [], 0)];
  const { status, stdout } = await runReplay(calls, `tcp://127.0.0.1:${listener.address().port}`);
  expect(stdout).toMatch(/^<stdin>:2: V.READ: status: expected SUCCESS, actual NO_REPLY .*\n$/);
  expect([status, connectionCount]).toEqual([expectedStatus, shouldExit ? 1 : 2]);
});

test("--junit does not overwrite the recording", async () => {
  const { address } = await startServer();
  const path = createTempFile("calls.jsonl", "{}");
  expect(await runIcsctl(["replay", path, "--to", address, "--junit", path])).toMatchObject({
    status: 2,
    stderr: expect.stringContaining("is also an input file"),
  });
  expect(readFileSync(path, "utf8")).toBe("{}");
});
