// The cluster and security flags, and their conversion to `NodeOptions`.

import type { Command } from "commander";
import type { NodeOptions } from "../../../create-node.ts";
import { appendOptionValue } from "../../common/option-parsers.ts";
import { UsageError } from "../../common/run-program.ts";
import { readCredentials } from "../format/read-input.ts";

/** The flags that `addClusterOptions` defines. */
export interface ClusterFlags {
  readonly clustertab?: string;
  readonly etcd?: string[];
  readonly etcdCa?: string;
  readonly etcdCert?: string;
  readonly etcdKey?: string;
  readonly etcdUser?: string;
  readonly etcdPasswordFile?: string;
  readonly cluster?: string;
  readonly advertise?: string;
}

export function addClusterOptions(command: Command): Command {
  return command
    .option("--clustertab <file>", "the numbers and addresses of the cluster's nodes")
    .option("--etcd <url>", "read cluster membership from this etcd endpoint (repeatable)", appendOptionValue)
    .option("--etcd-ca <file>", "for an https:// etcd: the CA certificate")
    .option("--etcd-cert <file>", "for an https:// etcd: this node's certificate")
    .option("--etcd-key <file>", "for an https:// etcd: this node's private key")
    .option("--etcd-user <name>", "for an etcd with authentication: the user name")
    .option("--etcd-password-file <file>", "the password of --etcd-user (default: $ICS_ETCD_PASSWORD)")
    .option("--cluster <name>", 'the cluster\'s name in etcd (default: "default")');
}

function parseEtcdCredentials(
  username: string | undefined,
  passwordFile: Buffer | undefined,
): { username?: string; password?: string } {
  if (username === undefined) return {};
  const password = passwordFile
    ? passwordFile.toString().replace(/\r?\n$/, "")
    : process.env.ICS_ETCD_PASSWORD;
  // etcdctl accepts NAME:PASSWORD, which every local user can read in the process list.
  if (username.includes(":") || !password) {
    throw new UsageError(
      "--etcd-user takes only a name, and requires a password in --etcd-password-file or ICS_ETCD_PASSWORD",
    );
  }
  return { username, password };
}

export async function loadClusterOptions({
  clustertab,
  etcd,
  etcdCa,
  etcdCert,
  etcdKey,
  etcdUser,
  etcdPasswordFile,
  cluster,
  advertise,
}: ClusterFlags): Promise<NodeOptions> {
  const [ca, cert, key, password] = await readCredentials([etcdCa, etcdCert, etcdKey, etcdPasswordFile]);
  const endpoints = etcd?.flatMap((each) => each.split(","));
  const credentials = parseEtcdCredentials(etcdUser, password);
  return {
    clustertab,
    etcd: endpoints && { endpoints, tls: { ca, cert, key }, ...credentials, cluster, advertise },
  };
}

/** The flags that `addSecurityOptions` defines, and the `--insecure` flag of server commands. */
export interface SecurityFlags {
  readonly secretFile?: string[];
  readonly tlsCa?: string;
  readonly tlsCert?: string;
  readonly tlsKey?: string;
  readonly insecure?: boolean;
}

/** The secret is never a flag value, since every local user can read a process's command line. */
export function addSecurityOptions(command: Command): Command {
  return command
    .option(
      "--secret-file <file>",
      "the secret of ics:// (default: $ICS_SECRET); if repeated, connect with the first and accept any",
      appendOptionValue,
    )
    .option(
      "--tls-ca <file>",
      "the certificate authorities to trust; a server then requires client certificates",
    )
    .option("--tls-cert <file>", "this node's certificate, for tls:// or for mutual TLS on ics://")
    .option("--tls-key <file>", "the private key of --tls-cert");
}

export function listSecurityFiles({ secretFile = [], tlsCa, tlsCert, tlsKey }: SecurityFlags): string[] {
  return [...secretFile, tlsCa, tlsCert, tlsKey].filter((path) => path !== undefined);
}

export async function loadSecurityOptions({
  secretFile,
  tlsCa,
  tlsCert,
  tlsKey,
  insecure,
}: SecurityFlags): Promise<NodeOptions> {
  if (!tlsCert !== !tlsKey) throw new UsageError("pass both --tls-cert and --tls-key");
  if (insecure && (secretFile || tlsCa || tlsCert))
    throw new UsageError("--insecure excludes --secret-file and the --tls options");
  const [ca, cert, key, ...secrets] = await readCredentials([tlsCa, tlsCert, tlsKey, ...(secretFile ?? [])]);
  // With all three files, ics:// uses mutual TLS, which an inherited variable must not override.
  const defaultSecret = insecure || (ca && cert) ? undefined : process.env.ICS_SECRET || undefined;
  const secret = secrets.length > 1 ? (secrets as Buffer[]) : (secrets[0] ?? defaultSecret);
  return { secret, tls: ca || cert ? { ca, cert, key } : undefined, insecure };
}
