import { spawn } from "node:child_process";
import { expect, test } from "vitest";
import { ICS_LOOPBACK, startNode } from "../../testing/nodes.ts";
import { waitForProcess } from "../../testing/output.ts";
import { ICSCTL, runIcsctl } from "../testing/icsctl.ts";
import { createProject, ICSGEN } from "../testing/icsgen.ts";

const FILES = {
  "a.x": "typedef int count;",
  "uses-header.x": "%#include <a.h>\ntypedef count total;",
};

async function runBash(script: string) {
  const { host } = new URL((await startNode({ listen: [ICS_LOOPBACK] })).addresses[0]);
  const env = { ...process.env, NODE: process.execPath, ICSCTL, ICSGEN, HOST: host };
  const functions = 'icsctl() { "$NODE" "$ICSCTL" "$@"; }; icsgen() { "$NODE" "$ICSGEN" "$@"; }';
  return waitForProcess(
    spawn("bash", ["-c", `${functions}; ${script}`], { cwd: createProject(FILES).getPath("."), env }),
    "",
  );
}

test.each([
  ["icsgen <(cat a.x) -o out.ts && cat out.ts", "xdr_count"],
  ["cat a.x | icsgen /dev/stdin -o out.ts && cat out.ts", "xdr_count"],
  ["mkfifo b.x; cat a.x > b.x & icsgen b.x && cat b.ts", "xdr_count"],
  // The compiler makes a second pass to follow the header.
  ["icsgen <(cat uses-header.x) -I . -o out.ts && cat out.ts", "xdr_total"],
  ["icsctl breaking a.x --against <(cat a.x) 2>&1", "no breaking changes"],
  ["icsctl encode --idl <(cat a.x) count <(echo 7) --format hex", "00000007"],
  ["icsctl nodes --clustertab <(echo 1 memory://Name)", "memory://Name"],
])("%s succeeds", async (script, output) => {
  expect(await runBash(script)).toMatchObject({ status: 0, stdout: expect.stringContaining(output) });
});

test.each([
  ["icsgen <(yes) -o out.ts", "more than 16 MiB"],
  ["icsctl describe --idl <(yes)", "more than 16 MiB"],
  ["icsctl nodes --clustertab <(yes)", "more than 32 MiB"],
  ["icsctl stat ics://$HOST --secret-file <(yes)", "more than 4 MiB"],
  ["icsctl stat ics://$HOST --tls-ca <(yes) --tls-cert a.x --tls-key a.x", "more than 4 MiB"],
  ["icsctl nodes --etcd http://$HOST --etcd-user u --etcd-password-file <(yes)", "more than 4 MiB"],
  [`mkfifo b.x; icsgen <(echo '#include "b.x"') -I . -o out.ts`, "not a regular file"],
])("%s fails", async (script, message) => {
  expect(await runBash(script)).toMatchObject({ status: 1, stderr: expect.stringContaining(message) });
});

test("/dev/stdin may be a socket, as it is in a child of a Node process", async () => {
  const secret = "0123456789abcdef";
  const node = await startNode({ listen: [ICS_LOOPBACK], secret });
  const result = await runIcsctl(["stat", node.addresses[0], "--secret-file", "/dev/stdin"], {
    input: secret,
  });
  expect(result).toMatchObject({ status: 0, stderr: "" });
});
