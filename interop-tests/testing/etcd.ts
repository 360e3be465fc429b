import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, mkdtempSync, rmSync } from "node:fs";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { findFreePort } from "./free-port.ts";
import type { Requirements } from "./peers.ts";

export const ETCD: Requirements = { etcd: "etcd-server" };

/** Flags with which etcd starts in about 200 ms. */
export const FAST_START = ["--heartbeat-interval=10", "--election-timeout=100"];

/** Starts an etcd process on loopback, with `extraFlags` appended to its command line. */
export async function startEtcd(extraFlags: string[] = []) {
  const directory = mkdtempSync(join(tmpdir(), "ics-etcd-"));
  const [dataDirectory, backupDirectory] = ["data", "backup"].map((name) => join(directory, name));
  const port = await findFreePort();
  const [url, peerUrl] = [port, await findFreePort()].map((each) => `http://127.0.0.1:${each}`);
  const flags = [
    `--data-dir=${dataDirectory}`,
    `--listen-client-urls=${url}`,
    `--advertise-client-urls=${url}`,
    `--listen-peer-urls=${peerUrl}`,
    `--initial-advertise-peer-urls=${peerUrl}`,
    `--initial-cluster=default=${peerUrl}`,
    ...extraFlags,
  ];
  let child: ChildProcess | undefined;
  const postRequest = async (path: string, body: object) =>
    (await fetch(`${url}/v3/${path}`, { method: "POST", body: JSON.stringify(body) })).json() as Promise<{
      header: { revision: string };
    }>;
  const isReady = () =>
    fetch(`${url}/health`).then(
      async (response) => (await response.text()).includes('"true"'),
      () => false,
    );
  const etcd = {
    url,
    port,
    post: postRequest,
    async start() {
      child = spawn("etcd", flags, { stdio: "ignore" });
      while (!(await isReady())) {
        if (child.exitCode !== null)
          throw new Error(`etcd exited during startup with status ${child.exitCode}`);
        await sleep(50);
      }
    },
    async stop() {
      if (child?.kill("SIGKILL")) await once(child, "exit");
    },
    /** Restarts etcd, and copies its data while it is stopped. */
    async saveBackup() {
      await etcd.stop();
      rmSync(backupDirectory, { recursive: true, force: true });
      cpSync(dataDirectory, backupDirectory, { recursive: true });
      await etcd.start();
    },
    async restoreBackup() {
      await etcd.stop();
      rmSync(dataDirectory, { recursive: true });
      cpSync(backupDirectory, dataDirectory, { recursive: true });
      await etcd.start();
    },
    async remove() {
      await etcd.stop();
      rmSync(directory, { recursive: true });
    },
  };
  await etcd.start();
  return etcd;
}

/**
 * Starts a TCP proxy to etcd's `port`. `block(pattern)` closes current and future connections whose first request
 * matches `pattern`, until `block()` is called.
 */
export async function startFilteringProxy(port: number) {
  const requests = new Map<Socket, string>();
  let blocked: RegExp | undefined;
  const server = createServer((socket) => {
    socket
      .on("error", () => {})
      .once("data", (first) => {
        if (blocked?.test(String(first))) return socket.destroy();
        const upstream = connect(port, "127.0.0.1").on("error", () => {});
        upstream.write(first);
        socket.pipe(upstream).pipe(socket);
        requests.set(socket, String(first));
        socket.on("close", () => {
          requests.delete(socket);
          upstream.destroy();
        });
      });
  });
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    blockRequests(pattern?: RegExp) {
      blocked = pattern;
      for (const [socket, request] of requests) if (pattern?.test(request)) socket.destroy();
    },
  };
}
