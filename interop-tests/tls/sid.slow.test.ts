import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { ICSCTL } from "../../src/cli/testing/icsctl.ts";
import { createCredentials } from "../../src/transport/onc/tls/testing/credentials.ts";
import { computeSha256 } from "../nfs/testing/sha256.ts";
import { getNodeCommand } from "../testing/namespace.ts";
import { describeWithSid, HOST_NAME, runLinuxGuest, startSidGanesha } from "./testing/sid.ts";

const [NFS4_OK, NFS4ERR_WRONGSEC] = [0, 10016];
const CLIENT = new URL("testing/lookup-client.ts", import.meta.url);

async function lookUpExport(host, address, connectionCount, tls) {
  return JSON.parse(
    await host.runChecked(getNodeCommand(CLIENT, address, String(connectionCount), JSON.stringify(tls))),
  );
}

describeWithSid("RPC over TLS with the peers of Debian sid", () => {
  const credentials = createCredentials(`IP:127.0.0.1,DNS:localhost,DNS:${HOST_NAME}`);
  const { ca } = credentials;

  test("nfs-ganesha answers the first call of each of 1,000 connections, and rejects tcp://", async () => {
    const { host } = await startSidGanesha(credentials, "tls");
    expect(await lookUpExport(host, "tls://localhost:2049", 1000, { ca })).toEqual(Array(1000).fill(NFS4_OK));
    expect(await lookUpExport(host, "tcp://127.0.0.1:2049", 1, { ca })).toEqual([NFS4ERR_WRONGSEC]);
  });

  test("nfs-ganesha with XprtSec = mtls serves only a client with a certificate", async () => {
    const { host } = await startSidGanesha(credentials, "mtls");
    expect(await lookUpExport(host, "tls://127.0.0.1:2049", 20, credentials)).toEqual(
      Array(20).fill(NFS4_OK),
    );
    expect(await lookUpExport(host, "tls://127.0.0.1:2049", 1, { ca })).toEqual([NFS4ERR_WRONGSEC]);
  });

  test.each(["tls", "mtls"])(
    "Linux mounts with xprtsec=%s through a gateway, and reads and writes 5 MB",
    async (mode) => {
      const content = randomBytes(5_000_001);
      const { host, directory } = await startSidGanesha(credentials, "none", { source: content });
      const isMutual = mode === "mtls";
      const tlsFlags = ["cert", "key", ...(isMutual ? ["ca"] : [])].flatMap((name) => [
        `--tls-${name}`,
        `${directory}/${name}`,
      ]);
      await host
        .spawn(
          getNodeCommand(
            ICSCTL,
            "gateway",
            "--listen",
            "tls://0.0.0.0:3049",
            "--to",
            "tcp://127.0.0.1:2049",
            ...tlsFlags,
          ),
        )
        .readLine();

      const output = await runLinuxGuest(
        host,
        [
          "x509.truststore=/test/ca",
          ...(isMutual ? ["x509.certificate=/test/cert", "x509.private_key=/test/key"] : []),
        ],
        `busybox chmod 600 /test/key
      mount.nfs4 ${HOST_NAME}:/x /mnt -n -o port=3049,vers=4.1,xprtsec=${mode},retry=0,soft,timeo=50
      busybox sha256sum /mnt/source && busybox cp /mnt/source /mnt/copy && busybox sync`,
      );

      expect(output).toContain(computeSha256(content));
      expect(computeSha256(readFileSync(`${directory}/copy`))).toBe(computeSha256(content));
    },
  );
});
