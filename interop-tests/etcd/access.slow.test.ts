import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { inspect } from "node:util";
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from "vitest";
import { createTempFile, runIcsctl } from "../../src/cli/testing/icsctl.ts";
import type { EtcdOptions } from "../../src/index.ts";
import { startNode } from "../../src/testing/nodes.ts";
import { ETCD, FAST_START, startEtcd } from "../testing/etcd.ts";
import { describeWith } from "../testing/peers.ts";

const password = 'hunter"2';

describeWith(ETCD, "access to etcd", () => {
  let etcd: Awaited<ReturnType<typeof startEtcd>>;
  beforeAll(async () => {
    etcd = await startEtcd([...FAST_START, "--bcrypt-cost=4", "--auth-token-ttl=1"]);
    for (const name of ["root", "ics"]) {
      await etcd.post("auth/user/add", { name, password });
      await etcd.post("auth/role/add", { name });
      await etcd.post("auth/user/grant", { user: name, role: name });
    }
    const perm = { permType: "READWRITE", key: btoa("ics/default/"), range_end: btoa("ics/default0") };
    await etcd.post("auth/role/grant", { name: "ics", perm });
    await etcd.post("auth/enable", {});
  });
  afterAll(() => etcd.remove());

  const joinCluster = (id: number, options: Partial<EtcdOptions> = {}) =>
    startNode({ id, etcd: { endpoints: [etcd.url], username: "ics", password, ...options } });
  const getJoinError = (options: Partial<EtcdOptions>) => joinCluster(1, options).catch(inspect);

  test("an expired token is replaced", async () => {
    const [one, two] = [await joinCluster(1, { leaseMs: 600_000 }), await joinCluster(2, { leaseMs: 2000 })];
    const { incarnation } = two.ics;
    // Node 1 sends no request for longer than the 1 s token TTL plus etcd's 1 s token expiry interval.
    await sleep(2200);
    await one.close();
    await vi.waitFor(() => expect(two.view?.members).toMatchObject([{ id: 2, incarnation }]), 5000);
  });

  test("a member keeps its view through a restart of etcd, which discards tokens", async () => {
    const one = await joinCluster(1);
    await etcd.stop();
    await etcd.start();
    const two = await joinCluster(2);
    await vi.waitFor(() => expect(one.view).toEqual(two.view), 5000);
  });

  test.each([
    [{ username: undefined, password: undefined }, "set etcd.username and etcd.password"],
    [{ password: "hunter3" }, "invalid user ID or password"],
    [{ username: undefined }, "must both be non-empty strings"],
    [{ cluster: "other" }, "permission denied; grant the etcd user readwrite"],
    [{ endpoints: ["ftp://ics:hunter2@127.0.0.1"] }, "must not contain credentials"],
  ])("the error for %o names the cause and no password", async (options, expected) => {
    const error = await getJoinError(options);
    expect(error).toContain(expected);
    expect(error).not.toContain("hunter");
  });

  test("icsctl reads the password from a file or the environment only", async () => {
    const args = ["nodes", "--etcd", etcd.url, "--etcd-user"];
    const results = await Promise.all([
      runIcsctl([...args, "ics", "--etcd-password-file", createTempFile("password", `${password}\n`)]),
      runIcsctl([...args, "ics"], { env: { ICS_ETCD_PASSWORD: password } }),
      runIcsctl([...args, `ics:${password}`]),
    ]);
    expect(results.map(({ status }) => status)).toEqual([0, 0, 2]);
    expect(results[2].stderr).not.toContain("hunter");
  });

  test("with the gateway disabled, the error has the status, etcd's text and the remedy", async () => {
    const { url, remove } = await startEtcd([...FAST_START, "--enable-grpc-gateway=false"]);
    onTestFinished(remove);
    expect(await getJoinError({ endpoints: [url] })).toMatch(
      /HTTP 404 "404 page not found".*--enable-grpc-gateway=true/,
    );
  });

  test("a proxy's error page is quoted without the password, and the next endpoint is tried", async () => {
    await using proxy = createServer((request, response) => request.pipe(response.writeHead(502)));
    await once(proxy.listen(0, "127.0.0.1"), "listening");
    const url = `http://127.0.0.1:${(proxy.address() as AddressInfo).port}`;
    expect(await getJoinError({ endpoints: [url] })).toContain('HTTP 502 "{"name":"ics","password":"***"}"');
    expect((await joinCluster(1, { endpoints: [url, etcd.url] })).view?.members).toHaveLength(1);
  });
});
