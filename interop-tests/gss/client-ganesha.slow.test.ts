import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { chmodSync, readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, expect, test } from "vitest";
import { runIcsctl } from "../../src/cli/testing/icsctl.ts";
import { capturePackets } from "../nfs/testing/capture.ts";
import {
  createTempDirectory,
  describeWithCorpus,
  GANESHA,
  mountExport,
  spawnGanesha,
} from "../nfs/testing/processes.ts";
import { computeSha256 } from "../nfs/testing/sha256.ts";
import { loadCorpusUnits } from "../testing/corpus.ts";
import { KDC, type Kdc, SERVICE, startKdc } from "../testing/kdc.ts";
import { Namespace } from "../testing/namespace.ts";
import { PROTECTIONS } from "./testing/c-peers.ts";

describeWithCorpus(
  { ...GANESHA, ...KDC, tshark: "tshark" },
  "the RPCSEC_GSS client against nfs-ganesha",
  () => {
    let kdc: Kdc;
    beforeAll(async () => {
      kdc = await startKdc({ clockSkewSeconds: 1 });
    });
    afterAll(() => kdc.stop());

    /** The namespace has no route to the KDC, so the service ticket is cached in advance. */
    function cacheTickets(lifetimeSeconds: number) {
      kdc.kinit("alice", { lifetimeSeconds });
      execFileSync("kvno", [SERVICE.replace("@", "/")]);
    }

    async function startExport(content: Uint8Array | string) {
      const host = await Namespace.create();
      const directory = createTempDirectory({ source: content });
      // ganesha maps a principal that is not a local user to nobody.
      chmodSync(directory, 0o777);
      await host.startRpcbind();
      const startServer = () =>
        spawnGanesha(host, directory, kdc.environment.KRB5_KTNAME.replace("FILE:", ""));
      const ganesha = await startServer();
      cacheTickets(3600);
      const mount = (protocol: string, protection: string) =>
        mountExport(host, protocol, directory, { gss: { service: SERVICE, protection } });
      return { host, directory, ganesha, startServer, mount };
    }

    test.each(PROTECTIONS)("%s: blocks of 1 MiB, and 1,000 calls in flight", async (protection) => {
      const content = randomBytes(8 * 2 ** 20 + 1);
      const { directory, mount } = await startExport(content);
      const runCommand = mount("tcp", protection);
      expect(await runCommand("writeFile", "copy", `${directory}/source`)).toBe(content.length);
      expect(computeSha256(readFileSync(`${directory}/copy`))).toBe(computeSha256(content));
      expect(await runCommand("readFile", "copy")).toBe(computeSha256(content));
      expect(await runCommand("lookUpConcurrently", "copy", "1000")).toBe(1000);
    });

    // Over UDP, ganesha 4.3 answers krb5i and krb5p with GARBAGE_ARGS, also to libtirpc's client.
    test("authentication: 1,000 calls in flight over UDP", async () => {
      const { mount } = await startExport("text");
      expect(await mount("udp", "authentication")("lookUpConcurrently", "source", "1000")).toBe(1000);
    });

    test("calls continue across the renewal of a ticket and a restart", async () => {
      const { ganesha, startServer, mount } = await startExport("text");
      cacheTickets(6);
      const expiresAt = Date.now() + 7000;
      const runCommand = mount("tcp", "privacy");
      expect(await runCommand("readFile", "source")).toBe(computeSha256("text"));
      cacheTickets(3600);
      for (; Date.now() < expiresAt; await sleep(10))
        expect(await runCommand("lookUpConcurrently", "source", "100")).toBe(100);
      ganesha.child.kill("SIGKILL");
      await ganesha.exited;
      await startServer();
      expect(await runCommand("readFile", "source")).toBe(computeSha256("text"));
    });

    test("icsctl pcap decodes krb5 and krb5i, and counts krb5p", async () => {
      const { host, directory, mount } = await startExport("text");
      const capturePath = `${directory}/capture.pcapng`;
      const generateTraffic = async () => {
        for (const protection of PROTECTIONS) await mount("tcp", protection)("readFile", "source");
      };
      expect((await capturePackets(host, generateTraffic, capturePath)).malformed).toEqual([]);
      const files = loadCorpusUnits().find(({ name }) => name === "libnfs-nfs")?.files ?? [];
      const { status, stdout, stderr } = await runIcsctl([
        "pcap",
        capturePath,
        ...files.flatMap((file) => ["--idl", file]),
      ]);
      const calls = stdout
        .trimEnd()
        .split("\n")
        .map((line) => JSON.parse(line))
        .filter((call) => call.program === 100_003);
      expect(calls.map((call) => call.args[0].what?.name ?? call.result.resok.count)).toEqual([
        "source",
        4,
        "source",
        4,
      ]);
      expect(stderr).toMatch(
        /\b2\b.*encrypted with RPCSEC_GSS privacy|encrypted with RPCSEC_GSS privacy.*\b2\b/,
      );
      expect(status).toBe(0);
    });
  },
);
