/** Starts the NFS servers and our client in a namespace. */
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { describeInNamespace, getNodeCommand, type Namespace, RPCBIND } from "../../testing/namespace.ts";
import { describeIf, type Requirements } from "../../testing/peers.ts";

export const GANESHA: Requirements = {
  ...RPCBIND,
  "ganesha.nfsd": "nfs-ganesha",
  "/etc/ganesha/vfs.conf": "nfs-ganesha-vfs",
};

/** `describeInNamespace` for tests that compile the corpus's NFS files. */
export function describeWithCorpus(requirements: Requirements, name: string, body: () => void): void {
  if (process.env.XDR_CORPUS) describeInNamespace(requirements, name, body);
  else describeIf(false, "set XDR_CORPUS to a corpus with libnfs's .x files", name, body);
}

/** Creates a directory with `files`, which is removed after the test. */
export function createTempDirectory(files: Readonly<Record<string, string | Uint8Array>>): string {
  const directory = mkdtempSync(join(tmpdir(), "ics-nfs-"));
  onTestFinished(() => rmSync(directory, { recursive: true }));
  for (const [name, content] of Object.entries(files)) writeFileSync(join(directory, name), content);
  return directory;
}

/** Starts rpcbind, and nfs-ganesha with `directory` as its export. */
export async function startGanesha(host: Namespace, directory: string): Promise<void> {
  await host.startRpcbind();
  await spawnGanesha(host, directory);
}

/** Starts nfs-ganesha beside a running rpcbind. With the `keytab` of `nfs@localhost`, it requires Kerberos. */
export async function spawnGanesha(host: Namespace, directory: string, keytab?: string, version = 3) {
  const kerberosBlock = `NFS_KRB5 { PrincipalName = "nfs@localhost"; KeytabPath = "${keytab}"; CCacheDir = /run; }`;
  const stateDirectory = createTempDirectory({
    conf: `
      NFS_CORE_PARAM { Protocols = ${version}; Enable_NLM = false; Enable_RQUOTA = false; }
      NFSV4 { Graceless = true; RecoveryRoot = /run/ganesha; }
      ${keytab ? kerberosBlock : ""}
      EXPORT {
        Export_Id = 1; Path = "${directory}"; Pseudo = /x; Protocols = ${version}; Transports = TCP, UDP;
        Access_Type = RW; Squash = None; SecType = ${keytab ? "krb5, krb5i, krb5p" : "sys"}; PrivilegedPort = true;
        FSAL { Name = VFS; }
      }`,
  });
  const ganesha = host.spawn([
    "ganesha.nfsd",
    "-F",
    "-f",
    `${stateDirectory}/conf`,
    "-L",
    `${stateDirectory}/log`,
    "-p",
    `${stateDirectory}/pid`,
  ]);
  await host.retryUntilSuccess(["grep", "SERVER INITIALIZED", `${stateDirectory}/log`]);
  return ganesha;
}

/** Starts our read-only server, and the embedded portmapper. */
export async function startServer(host: Namespace, directory: string): Promise<void> {
  await host.spawn(getNodeCommand(new URL("server.ts", import.meta.url), directory)).readLine();
}

/** Starts our client, which looks up the server through port 111. Returns a function that runs one client command. */
export function mountExport(host: Namespace, protocol: string, directory: string, auth = {}) {
  const client = host.spawn(
    getNodeCommand(
      new URL("client.ts", import.meta.url),
      `${protocol}://127.0.0.1`,
      directory,
      JSON.stringify(auth),
    ),
  );
  return async (...command: string[]) => {
    client.child.stdin.write(`${JSON.stringify(command)}\n`);
    return JSON.parse(await client.readLine());
  };
}
