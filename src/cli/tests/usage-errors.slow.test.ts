import { mkdtempDisposableSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { rootCertificates } from "node:tls";
import { afterAll, expect, test } from "vitest";
import { createNode } from "../../create-node.ts";
import { ICS_LOOPBACK } from "../../testing/nodes.ts";
import { runIcsctl } from "../testing/icsctl.ts";
import { createProject } from "../testing/icsgen.ts";

const IDL = "typedef int count; program P { version V { int GET(void) = 1; } = 1; } = 0x20000001;";
const GATEWAY = "gateway --to tcp://HOST";

// All cases share one listener, whose address replaces HOST, and one set of input files.
const node = await createNode({ listen: [ICS_LOOPBACK] });
const { host } = new URL(node.addresses[0]);
const directory = mkdtempDisposableSync(join(tmpdir(), "ics-"));
const paths = {
  IDL: join(directory.path, "a.x"),
  MODULE: join(directory.path, "a.mjs"),
  CA: join(directory.path, "ca.pem"),
};
writeFileSync(paths.IDL, IDL);
writeFileSync(paths.MODULE, "");
writeFileSync(paths.CA, rootCertificates[0]);
afterAll(async () => {
  directory.remove();
  await node.close();
});

test.each([
  ["nodes", "exactly one of"],
  ["nodes ics://HOST --clustertab tab", "exactly one of"],
  ["nodes tcp://HOST", "ics:// address"],
  ["nodes --etcd ftp://HOST", "ftp://"],
  ["nodes --etcd http://HOST --cluster a/b", "cluster"],
  ["nodes --etcd http://HOST --etcd-cert a.pem", "--etcd-key"],
  ["nodes --clustertab tab --etcd-ca a.pem", "--etcd-ca requires --etcd"],
  ["stat HOST", "ics://"],
  ["stat ics://HOST --tls-cert a.pem", "--tls-key"],
  ["stat ics://HOST --secret-file=", "empty value"],
  ["call ics://127.0.0.1 GET", "no port"],
  ["call tcp://127.0.0.1:99999 GET --idl IDL", "99999"],
  [`call tcp://HOST GET --gids ${"1,".repeat(16)}1`, "at most 16"],
  [`call tcp://HOST GET --machine ${"m".repeat(256)}`, "at most 255"],
  ["describe ics://127.0.0.1:port", ":port"],
  ["decode --idl IDL cont", "unknown type"],
  ["encode --idl IDL count -D 1x", "NAME=VALUE"],
  ["info 127.0.0.1:port", ":port"],
  ["info ftp://HOST", "ftp://"],
  ["portmap --listen nonsense", "nonsense"],
  ["serve MODULE --listen ics://127.0.0.1:99999", "99999"],
  ["serve MODULE --id 4294967296", "node number"],
  ["serve MODULE --secret-file a.key --insecure", "--insecure excludes"],
  ["call tcp://HOST GET --idl IDL --tls-ca CA", "use a tls:// address"],
  ["replay calls.jsonl --to tcp://HOST --tls-ca CA", "use a tls:// address"],
  ["serve MODULE --listen tcp://127.0.0.1:0 --tls-cert a.pem --tls-key a.key", "use a tls:// address"],
  ["mock --idl IDL --listen udp://127.0.0.1:0 --tls-cert a.pem --tls-key a.key", "use a tls:// address"],
  [`${GATEWAY} --listen tcp://127.0.0.1:0 --tls-ca CA`, "use a tls:// address"],
  ["gateway --to nonsense", "nonsense"],
  ["gateway --to members", "requires --etcd or --clustertab"],
  [`${GATEWAY} --register`, "--idl or --program"],
  [`${GATEWAY} --register --program 1:1`, "tls://, udp:// or fd://"],
  ["gateway --listen tcp://127.0.0.1:0", "--to"],
  ["gateway --listen tcp://127.0.0.1:0 --to nowhere", 'invalid address "nowhere"'],
  [`${GATEWAY} --listen tcp://127.0.0.1:0 --register`, "--register requires --idl or --program"],
  ["gateway --to tcp://127.0.0.1 --register --program 7:1", "to this gateway: add a port"],
  [`${GATEWAY} --program 7`, "NUMBER:VERSION"],
  [`${GATEWAY} --etcd http://HOST --clustertab tab`, "only one of"],
  [`${GATEWAY} --etcd http://HOST --id 1 --listen tcp://`, "ics:// address"],
  [`${GATEWAY} --advertise ics://HOST`, "--advertise requires"],
])("icsctl %s exits with 2", async (commandLine, message) => {
  const result = await runIcsctl(
    commandLine
      .replaceAll("HOST", host)
      .split(" ")
      .map((word) => paths[word] ?? word),
  );
  expect(result).toEqual({ status: 2, stdout: "", stderr: expect.stringContaining(message) });
});

test.each([
  ["a.x -o a.txt", "a.txt"],
  ["a.x -D 1x", "NAME=VALUE"],
  ["a.x -U A=1", "macro name"],
  ["a.x -Ss -o a.ts", "same as the generated module's path"],
  ["/dev/stdin", "pass -o"],
])("icsgen %s exits with 2", (commandLine, message) => {
  const { status, stderr } = createProject({ "a.x": IDL }).runIcsgen(...commandLine.split(" "));
  expect([status, stderr]).toEqual([2, expect.stringContaining(message)]);
});

test.each([
  ["-h", "one module contains"],
  ["-Nc", "one module contains"],
  ["-a", "use -Ss"],
  ["-s tcp", "createNode({ listen })"],
  ["-Sm", "-Ss for a server"],
  ["-Ss -Sc", "Pass only one of -Ss and -Sc"],
  ["--check --watch", "cannot be used with"],
])("icsgen %s exits with 2 and prints a hint", (flags, hint) => {
  const run = createProject({ "a.x": "" }).runIcsgen(...flags.split(" "), "a.x");
  expect(run).toMatchObject({ status: 2, stdout: "", stderr: expect.stringContaining(hint) });
});
