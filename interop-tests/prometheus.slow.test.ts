import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { createTempFile, runIcsctl, startIcsctl } from "../src/cli/testing/icsctl.ts";
import { formatPrometheus } from "../src/index.ts";
import { createRange, expectRpcError, startNode, startPair } from "../src/testing/nodes.ts";
import { waitForProcess } from "../src/testing/output.ts";
import { PROBE_V1, SIDE_V2 } from "../src/testing/probe.gen.ts";
import { findFreePort } from "./testing/free-port.ts";
import { describeWith } from "./testing/peers.ts";

const PROBE_IDL = join(import.meta.dirname, "../src/testing/probe.x");
const MANUAL = readFileSync(join(import.meta.dirname, "../docs/observability.md"), "utf8");
const [ERROR_RATE_QUERY, PERCENTILE_QUERY] = MANUAL.split("```promql\n")[1].split("\n");
const WAIT_OPTIONS = { timeout: 40_000, interval: 200 };
const HANDLERS = `
import { setTimeout as sleep } from "node:timers/promises";
export const PROBE_V1 = {
  WORK: (index, context) => (index % 4 === 0 ? context.refuseAuth() : index % 10 === 1 ? sleep(1100, 0) : 0),
};`;

/** Starts a server command on an ONC RPC address only. */
async function startServer(args: string[]) {
  const metricsAddress = `127.0.0.1:${await findFreePort()}`;
  const server = startIcsctl([...args, "--listen", "tcp://127.0.0.1:0", "--metrics-listen", metricsAddress]);
  return { ...server, metricsAddress, address: await server.nextLine() };
}

/** Starts Prometheus with `targets`, and returns a function that resolves with the values of a query. */
async function startPrometheus(targets: string[]) {
  const configPath = createTempFile(
    "prometheus.yml",
    JSON.stringify({
      global: { scrape_interval: "1s" },
      scrape_configs: [{ job_name: "ics", static_configs: [{ targets }] }],
    }),
  );
  const address = `127.0.0.1:${await findFreePort()}`;
  const flags = [`--config.file=${configPath}`, `--storage.tsdb.path=${dirname(configPath)}/data`];
  const child = spawn("prometheus", [...flags, `--web.listen-address=${address}`], { stdio: "ignore" });
  const exited = once(child, "close");
  onTestFinished(async () => {
    child.kill("SIGKILL");
    await exited;
  });
  return async (query: string): Promise<number[]> => {
    const response = await fetch(`http://${address}/api/v1/query?${new URLSearchParams({ query })}`);
    const { data } = (await response.json()) as { data: { result: { value: [number, string] }[] } };
    return data.result.map(({ value }) => Number(value[1]));
  };
}

describeWith({ prometheus: "prometheus", promtool: "prometheus" }, "Prometheus", () => {
  test("the manual's queries give the error rate and 99th percentile of a server and its gateway", async () => {
    const server = await startServer(["serve", createTempFile("handlers.mjs", HANDLERS), "--idl", PROBE_IDL]);
    const gateway = await startServer(["gateway", "--to", server.address, "--idl", PROBE_IDL]);
    const runQuery = await startPrometheus([server.metricsAddress, gateway.metricsAddress]);
    const probe = (await startNode()).client(PROBE_V1, gateway.address);
    const waitForValues = (query: string, expected: number[]) =>
      vi.waitFor(async () => expect(await runQuery(query)).toEqual(expected), WAIT_OPTIONS);
    // `rate` needs a sample from before the calls that it measures.
    await probe.WORK(2);
    await waitForValues('ics_calls_total{side="server"}', [1, 1]);
    await Promise.allSettled(createRange(100).map((index) => probe.WORK(index)));
    await waitForValues('ics_calls_total{side="server"}', [101, 101]);

    // `rate` extrapolates a counter differently if it starts at zero.
    expect(await runQuery(ERROR_RATE_QUERY)).toEqual([expect.closeTo(0.25, 1)]);
    const [percentileSeconds] = await runQuery(PERCENTILE_QUERY);
    expect(percentileSeconds).toBeGreaterThan(1);
    expect(await runQuery('ics_call_errors_total{code="AUTH_ERROR"}')).toEqual([25, 25, 25]);
    expect(await runQuery(`ics_peer_state{peer="${server.address}",state="up"}`)).toEqual([1]);
  }, 100_000);

  test("promtool accepts the metrics of several workers, with any service name", async () => {
    const { server, app, address, probe } = await startPair({});
    await probe.ADD(1, 2);
    await expectRpcError(app.client({ ...SIDE_V2, name: 'a"} 9\n\\' }, address).WORK(1));
    const text = formatPrometheus(new Map([server, app].map((node, index) => [index, node.stats()])));
    expect(text).toContain(
      'ics_calls_total{worker="0",side="server",service="PROBE_V1",procedure="ADD"} 1\n',
    );
    expect(await waitForProcess(spawn("promtool", ["check", "metrics"]), text)).toEqual({
      status: 0,
      stdout: "",
      stderr: "",
    });
  });
});

test("--metrics-listen answers only GET and HEAD of /metrics, and closes with the node", async () => {
  const { metricsAddress, child, exited, stderr } = await startServer(["gateway", "--to", "memory://absent"]);
  const url = `http://${metricsAddress}/metrics`;
  expect((await fetch(`${url}?x=1`)).headers.get("content-type")).toContain("version=0.0.4");
  expect((await fetch(`${url}/other`)).status).toBe(404);
  expect((await fetch(url, { method: "POST" })).status).toBe(405);
  const second = await runIcsctl(["gateway", "--to", "memory://absent", "--metrics-listen", metricsAddress]);
  expect(second).toMatchObject({ status: 1, stdout: "" });
  expect(second.stderr).toMatch(/--metrics-listen: .*EADDRINUSE/);
  child.kill("SIGTERM");
  expect(await exited).toEqual([0, null]);
  expect(await stderr).toBe(`icsctl: metrics at ${url}\n`);
});

test.each(["9464", "127.0.0.1:65536", "http://127.0.0.1:9464"])(
  "--metrics-listen %s is a usage error",
  async (value) => {
    const { status, stderr } = await runIcsctl([
      "gateway",
      "--to",
      "memory://absent",
      "--metrics-listen",
      value,
    ]);
    expect(status).toBe(2);
    expect(stderr).toContain("Expected HOST:PORT");
  },
);
