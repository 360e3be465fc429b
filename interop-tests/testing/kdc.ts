import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { findFreePort } from "./free-port.ts";
import type { Requirements } from "./peers.ts";

export const KDC: Requirements = {
  "/usr/sbin/krb5kdc": "krb5-kdc",
  "/usr/sbin/kadmin.local": "krb5-admin-server",
  "/usr/bin/kinit": "krb5-user",
};

export const REALM = "ICS.TEST";
/** The service whose key is in the default keytab. */
export const SERVICE = "nfs@localhost";
/** A service that the KDC knows, and whose key is in the default keytab too. */
export const SECOND_SERVICE = "second@localhost";
/** A service that the KDC knows, and whose key is in no keytab. */
export const KEYLESS_SERVICE = "keyless@localhost";

export type Kdc = Awaited<ReturnType<typeof startKdc>>;

function formatClientConfig(port: number, clockSkewSeconds: number): string {
  return `[libdefaults]
default_realm = ${REALM}
dns_lookup_kdc = false
dns_lookup_realm = false
dns_canonicalize_hostname = false
rdns = false
qualify_shortname = ""
udp_preference_limit = 1
clockskew = ${clockSkewSeconds}
[realms]
${REALM} = {
  kdc = 127.0.0.1:${port}
}
[domain_realm]
localhost = ${REALM}
`;
}

function formatKdcConfig(port: number, directory: string): string {
  return `[kdcdefaults]
kdc_listen = ""
kdc_tcp_listen = 127.0.0.1:${port}
[realms]
${REALM} = {
  database_name = ${directory}/principal
  key_stash_file = ${directory}/stash
}
[logging]
kdc = STDERR
`;
}

/**
 * Starts an MIT KDC on loopback, with the users `alice` and `bob`, and a ticket for `alice` in the default cache.
 * Until `stop`, `process.env` has the variables that direct this process and its children to it.
 * An acceptor's context outlives the ticket by `clockSkewSeconds`, so a test of expiry needs a small value.
 */
export async function startKdc({ clockSkewSeconds = 300 } = {}) {
  const directory = mkdtempSync(join(tmpdir(), "ics-kdc-"));
  const port = await findFreePort();
  const environment = {
    KRB5_CONFIG: join(directory, "krb5.conf"),
    KRB5_KDC_PROFILE: join(directory, "kdc.conf"),
    KRB5RCACHEDIR: directory,
    KRB5CCNAME: `FILE:${join(directory, "ccache")}`,
    KRB5_KTNAME: `FILE:${join(directory, "server.keytab")}`,
  };
  const env = { ...process.env, ...environment };
  const userKeytab = join(directory, "users.keytab");
  const runProgram = (program: string, args: string[], input = ""): string =>
    execFileSync(program, args, { env, input, encoding: "utf8", stdio: "pipe" });
  const runKadmin = (...queries: string[]): string =>
    runProgram("/usr/sbin/kadmin.local", [], `${queries.join("\n")}\n`);

  writeFileSync(environment.KRB5_CONFIG, formatClientConfig(port, clockSkewSeconds));
  writeFileSync(environment.KRB5_KDC_PROFILE, formatKdcConfig(port, directory));
  runProgram("/usr/sbin/kdb5_util", ["create", "-s", "-P", crypto.randomUUID()]);
  const services = [SERVICE, SECOND_SERVICE, KEYLESS_SERVICE].map((name) => name.replace("@", "/"));
  runKadmin(
    ...["alice", "bob", ...services].map((name) => `addprinc -randkey ${name}`),
    `ktadd -k ${userKeytab} alice bob`,
    `ktadd -k ${environment.KRB5_KTNAME} ${services[0]} ${services[1]}`,
  );

  const child = spawn("/usr/sbin/krb5kdc", ["-n"], { env, stdio: ["ignore", "ignore", "pipe"] });
  const closed = once(child, "close");
  const killChild = (): boolean => child.kill("SIGKILL");
  process.once("exit", killChild);
  await new Promise<void>((resolve, reject) => {
    let log = "";
    createInterface(child.stderr).on("line", (line) => {
      log = `${log}\n${line}`.slice(-2000);
      if (line.includes("commencing operation")) resolve();
    });
    closed.then(() => reject(new Error(`krb5kdc exited during startup:${log}`)), reject);
  });
  const previousValues = Object.keys(environment).map((name) => [name, process.env[name]] as const);
  Object.assign(process.env, environment);

  const kdc = {
    directory,
    environment,
    /** The process id of the KDC, which a test can pause with SIGSTOP. */
    pid: child.pid as number,
    runKadmin,
    /** Gets a ticket for `user`, and returns the cache's name: a value for `KRB5CCNAME`. */
    kinit(user = "alice", { lifetimeSeconds = 3600, cacheName = "ccache" } = {}): string {
      const cache = `FILE:${join(directory, cacheName)}`;
      runProgram("/usr/bin/kinit", ["-k", "-t", userKeytab, "-l", `${lifetimeSeconds}s`, "-c", cache, user]);
      return cache;
    },
    async stop(): Promise<void> {
      process.off("exit", killChild);
      killChild();
      await closed;
      for (const [name, value] of previousValues) {
        if (value === undefined) delete process.env[name];
        else process.env[name] = value;
      }
      rmSync(directory, { recursive: true, force: true });
    },
  };
  kdc.kinit();
  return kdc;
}
