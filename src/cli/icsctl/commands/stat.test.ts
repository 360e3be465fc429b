import { expect, test } from "vitest";
import { startPair } from "../../../testing/nodes.ts";
import { PROBE_V1, SIDE_V2 } from "../../../testing/probe.gen.ts";
import { createTempFile, runIcsctl, startIcsctl } from "../../testing/icsctl.ts";

test("stat prints the three sections as tables, or a selected section as JSON", async () => {
  const { address, probe } = await startPair({ NOTE: () => {} }, { id: 4 });
  await probe.NOTE.message(1);
  await Promise.all([probe.ADD(1, 2), probe.ADD(3, 4)]);
  const { stdout } = await runIcsctl(["stat", address]);
  expect(stdout).toContain(`node 4 at ${address}`);
  expect(stdout).toMatch(/^messages received +1$/m);
  expect(stdout).toMatch(/^ +7 +PROBE_V1 +ADD +0 +2 +0 +0$/m);
  const json = JSON.parse((await runIcsctl(["stat", address, "-s", "--json"])).stdout);
  expect(Object.keys(json)).toEqual(["id", "uptimeMs", "server"]);
  expect(json.server.messagesReceived).toBe(1);
});

test("--watch prints repeatedly, even while the service channel is throttled", async () => {
  const { server, address } = await startPair({});
  server.throttle(7);
  const { nextLine } = startIcsctl(["stat", address, "--json", "--watch"]);
  const [first, second] = [JSON.parse(await nextLine()), JSON.parse(await nextLine())];
  expect(first.channels).toContainEqual(expect.objectContaining({ channel: 7, throttled: true }));
  expect(second.server.rpcsReceived).toBe(first.server.rpcsReceived + 3);
});

test("the secret is read from a file with a BOM and CRLF, or from the environment", async () => {
  const secret = "0123456789abcdef";
  const { address } = await startPair({}, { secret });
  const file = createTempFile("secret", `\ufeff${secret}\r\n`);
  expect((await runIcsctl(["stat", address, "--secret-file", file])).status).toBe(0);
  expect((await runIcsctl(["stat", address], { env: { ICS_SECRET: secret } })).status).toBe(0);
  const rejected = await runIcsctl(["stat", address]);
  expect(rejected).toMatchObject({ status: 1, stdout: "" });
  expect(rejected.stderr).toMatch(/^icsctl: .*NODE_DOWN.*\n$/);
});

test("a peer's control characters do not reach the terminal", async () => {
  const { server, app, address } = await startPair({});
  server.serve({ ...SIDE_V2, name: "\x1b[2J\x9b" }, { WORK: (n) => n });
  await app.client(SIDE_V2, address).WORK(1);
  await app.client(PROBE_V1, address).ADD(1, 1);
  for (const flags of [[], ["--json"]]) {
    expect((await runIcsctl(["stat", address, ...flags])).stdout).toContain("\\u001b[2J\\u009b");
  }
});

test("--prometheus prints each metric once, with a peer's text escaped in its labels", async () => {
  const { server, app, address } = await startPair({});
  server.serve({ ...SIDE_V2, name: 'a"} 9\n\\' }, { WORK: (n) => n });
  await app.client(SIDE_V2, address).WORK(1);
  const lines = (await runIcsctl(["stat", address, "--prometheus"])).stdout.trimEnd().split("\n");
  expect(lines).toContain("# TYPE ics_rpcs_received_total counter");
  expect(lines).toContain(
    String.raw`ics_rpcs_received_total{channel="8",service="a\"} 9\\u000a\\",procedure="WORK"} 1`,
  );
  const samples = lines.filter((line) => !line.startsWith("# "));
  for (const sample of samples) expect(sample).toMatch(/^ics_\w+(\{(\w+="([^"\\]|\\[\\"])*",?)+\})? [\d.]+$/);
  expect(new Set(samples.map((sample) => sample.replace(/ \S+$/, ""))).size).toBe(samples.length);
});

test("stat prints each procedure's errors and durations", async () => {
  const { address, probe } = await startPair({});
  await probe.WORK(1).catch(() => {});
  expect((await runIcsctl(["stat", address, "-g"])).stdout).toMatch(
    /^server +PROBE_V1 +WORK +1 +0 +[\d.]+ +<= [\d.]+ +1 PROC_UNAVAIL$/m,
  );
});
